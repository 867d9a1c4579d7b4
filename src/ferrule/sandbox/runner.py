"""Decide whether a call runs confined, unconfined or not at all, and start it."""

from __future__ import annotations

import logging
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ferrule import places
from ferrule.errors import ToolError
from ferrule.home import expand_user
from ferrule.sandbox import survey
from ferrule.sandbox.bubblewrap import HOME, Access, probe, wrap
from ferrule.sandbox.environment import variables
from ferrule.sandbox.layout import Layout, lay_out
from ferrule.sandbox.options import Options
from ferrule.sandbox.process import Process
from ferrule.tools import Context
from ferrule.tools.concern import Concern

log = logging.getLogger("ferrule")

_HOLDS_HOME = "the workspace is or contains your home folder, so the sandbox cannot protect your files"
_UNSEARCHED = (
    "the workspace could not be searched in full for key files (the limits are "
    f"{survey.MAX_NAMES:,} names and {survey.MAX_SECRETS} key files), so some may be readable"
)
_OFFLINE = re.compile("Network is unreachable|name resolution|Could not (resolve|connect)|Connection refused|EAI_AGAIN")
_UNREADABLE = re.compile("Permission denied|unsupported file type|can only add regular files")
_UNWRITABLE = re.compile("Read-only file system|Device or resource busy")
_OUT_OF_MEMORY = re.compile("MemoryError|Cannot allocate memory|bad_alloc|out of memory|cannot allocate vector")
_MISSING = re.compile(
    r"[ '\u2018](/[^:'\u2019\n]{1,200})['\u2019]?: No such file|No such file or directory: '(/.{1,200})'"
)
_NAMES_IN_HINT = 10
_BUBBLEWRAP_PROCESSES = 2


class Runner:
    def __init__(self, toolset: str, options: Options, code: Sequence[Path], skills: Sequence[Path]) -> None:
        self._toolset, self._options, self._code, self._skills = toolset, options, code, skills
        self._survey, self._has_warned = survey.Survey(), False

    def concern(self, context: Context) -> Concern | None:
        if problem := probe().problem:
            return Concern(f"it would run with no sandbox, with all your rights. {problem.removesuffix('.')}")
        workspace = workspace_of(context)
        if _holds_home(workspace):
            return Concern(_HOLDS_HOME)
        return None if self._lay_out(workspace).complete else Concern(_UNSEARCHED)

    def layout_for(self, context: Context) -> Layout | None:
        """None means unconfined. This checks for itself, so a call that skipped its review is refused."""
        if context.mode == "full":
            return self._unconfined("The mode is full.")
        if problem := probe().problem:
            if context.approved:
                return self._unconfined(problem)
            raise ToolError(f"Nothing ran: there is no sandbox, and nobody approved running without one. {problem}")
        layout = self._lay_out(workspace := workspace_of(context))
        reason = _HOLDS_HOME if _holds_home(workspace) else None if layout.complete else _UNSEARCHED
        if reason and not context.approved:
            raise ToolError(f"Nothing ran. It needs approval: {reason}.")
        return layout

    def start(self, command: list[str], context: Context, layout: Layout | None, *, talks: bool = False) -> Process:
        options, workspace = self._options, workspace_of(context)
        job: dict[str, Any] = {"command": command, "held": [], "watched": [], "wrappers": 0, "limits": None}
        if layout:
            job = {
                "command": wrap(probe().program, command, workspace, layout.mounts, options),
                "held": [*map(str, dict.fromkeys(layout.held))],
                "watched": [*map(str, layout.watched)],
                "wrappers": _BUBBLEWRAP_PROCESSES,
                "limits": {"processes": options.processes, "memory": options.memory},
            }
        return Process(job | {"variables": variables(options, confined=bool(layout))}, workspace, options, talks=talks)

    def hint(self, output: str, layout: Layout | None) -> str:
        """What a model should know when the sandbox may be why a call failed, so that it stops trying."""
        if not layout:
            return ""
        if _UNREADABLE.search(output) and (names := [name for name in layout.hidden_names() if name in output]):
            left_out = shlex.join(f":!{name}" for name in names[:_NAMES_IN_HINT])
            return (
                f"The sandbox hides what may hold keys: {', '.join(names[:_NAMES_IN_HINT])}. It is unchanged. "
                f"With git, leave it out, as in: git add -A -- {left_out}\n"
                f"The user can show it with the setting tools.{self._toolset}.readable."
            )
        if "not a git repository" in output and _repository_is_outside(layout.workspace):
            return (
                "The workspace's git repository lies outside it, where the sandbox cannot see. Do not run git init. "
                "The user can run git, or start ferrule at the top of the main checkout."
            )
        if _UNWRITABLE.search(output):
            return "The sandbox lets you write only to /tmp and the workspace, less settings, tools and git's setup."
        if _OUT_OF_MEMORY.search(output):
            limit, setting = f"{self._options.memory_mb:,} MB", f"tools.{self._toolset}.memory_mb"
            return f"The sandbox allows {limit} of memory. The user can raise that with the setting {setting}."
        if any(_is_out_of_sight(Path(a or b), layout) for a, b in _MISSING.findall(output)):
            return (
                "Such a file may exist, but the sandbox shows only the workspace and system programs. "
                f"The user can show more with the setting tools.{self._toolset}.readable."
            )
        if not self._options.network and _OFFLINE.search(output):
            return f"The sandbox has no network. The user can allow it with the setting tools.{self._toolset}.network."
        return ""

    def _unconfined(self, why: str) -> Layout | None:
        if not self._has_warned:
            self._has_warned = True
            log.warning("%s runs without a sandbox, with all your rights. %s", self._toolset, why)
        return None

    def _lay_out(self, workspace: Path) -> Layout:
        readable = [*map(expand_user, self._options.readable)]
        return lay_out(workspace, self._survey, self._code, self._skills, readable)


def workspace_of(context: Context) -> Path:
    if not (workspace := context.workspace.resolve()).is_dir():
        raise ToolError(f"Nothing ran: the workspace {workspace} is not a folder.")
    return workspace


def _holds_home(workspace: Path) -> bool:
    return places.real("~", workspace).is_relative_to(workspace)


def _repository_is_outside(workspace: Path) -> bool:
    """As for a folder deep in a checkout, a linked worktree or a submodule."""
    own = workspace / ".git"
    return own.is_file() or (not own.is_dir() and any((above / ".git").exists() for above in workspace.parents))


def _is_out_of_sight(path: Path, layout: Layout) -> bool:
    """By its name alone, so that the hint tells nothing about the machine's files."""
    return layout.access(path) is Access.HIDDEN and (path.is_relative_to(HOME) or not path.is_relative_to("/tmp"))
