"""Decide whether a call runs confined, unconfined or not at all, and start it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ferrule.errors import ToolError
from ferrule.sandbox import survey
from ferrule.sandbox.bubblewrap import probe, wrap
from ferrule.sandbox.environment import variables
from ferrule.sandbox.hints import hint_for
from ferrule.sandbox.layout import Layout, lay_out
from ferrule.sandbox.options import Options
from ferrule.sandbox.process import Process
from ferrule.support import places
from ferrule.support.home import expand_user
from ferrule.tools import Context
from ferrule.tools.concern import Concern

log = logging.getLogger("ferrule")

_HOLDS_HOME = "the workspace is or contains your home folder, so the sandbox cannot protect your files"
_UNSEARCHED = (
    "the workspace could not be searched in full for key files (the limits are "
    f"{survey.MAX_NAMES:,} names and {survey.MAX_SECRETS} key files), so some may be readable"
)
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
        return hint_for(output, layout, self._options, f"tools.{self._toolset}") if layout else ""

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
