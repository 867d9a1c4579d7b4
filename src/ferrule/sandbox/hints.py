"""What a model should know when the sandbox may be why a call failed, so that it stops trying."""

import os
import re
import shlex
from pathlib import Path

from ferrule.sandbox.bubblewrap import HOME, Access
from ferrule.sandbox.layout import Layout
from ferrule.sandbox.options import Options

_OFFLINE = re.compile(
    "Network is unreachable|name resolution|Could not (resolve|connect)|Couldn't connect|Connection refused"
    "|EAI_AGAIN|ENOTFOUND|ENETUNREACH|dns error|Name or service not known|dial (tcp|udp)"
)
_UNREADABLE = re.compile("Permission denied|unsupported file type|can only add regular files")
_UNWRITABLE = re.compile("Read-only file system|Device or resource busy|Invalid cross-device link")
_HALF_DONE = re.compile("(unable to (unlink|create file)|cannot create directory at) .*(Read-only file|resource busy)")
_OUT_OF_MEMORY = re.compile("MemoryError|Cannot allocate memory|bad_alloc|out of memory|cannot allocate vector")
_MISSING = re.compile(
    r"[ '\u2018](/[^:'\u2019\n]{1,200})['\u2019]?: No such file|No such file or directory: '(/.{1,200})'"
)
_NAMES_IN_HINT = 10


def hint_for(output: str, layout: Layout, options: Options, toolset: str, *, failed: bool) -> str:
    settings = f"tools.{toolset}"

    def or_ask(access: str) -> str:
        return f' To ask the user, call again with access="{access}" and a reason.' if toolset == "shell" else ""

    if _HALF_DONE.search(output):
        return f"git left the files that the sandbox protects as they were, so check git status.{or_ask('outside')}"
    if not failed:
        return ""
    hidden = (os.path.relpath(path, layout.workspace) for path in layout.hidden_keys())
    if _UNREADABLE.search(output) and (names := [name for name in hidden if name.replace("../", "") in output]):
        left_out = shlex.join(f":!{name}" for name in names[:_NAMES_IN_HINT])
        return (
            f"The sandbox hides what may hold keys: {', '.join(names[:_NAMES_IN_HINT])}. It is unchanged. "
            f"With git, leave it out, as in: git add -A -- {left_out}\n"
            f"The user can show it with the setting {settings}.readable."
        )
    if "not a git repository" in output and _repository_is_outside(layout.workspace):
        return f"The sandbox cannot show this workspace's git repository. Do not run git init.{or_ask('outside')}"
    if _UNWRITABLE.search(output):
        if large := [path.name for path in layout.too_large if path.name in output]:
            return f"{large[0]} is read-only in the sandbox, since undo can keep no copy of it.{or_ask('outside')}"
        writable = "You can write only to /tmp and the workspace, and not to its settings, hooks or git configuration."
        return writable + or_ask("outside")
    if _OUT_OF_MEMORY.search(output):
        limit = f"{options.memory_mb:,} MB"
        return f"The sandbox allows {limit} of memory. The user can raise that with the setting {settings}.memory_mb."
    if any(_is_out_of_sight(Path(a or b), layout) for a, b in _MISSING.findall(output)):
        return (
            "Such a file may exist, but the sandbox shows only the workspace and system programs. "
            f"The user can show more with the setting {settings}.readable.{or_ask('outside')}"
        )
    if not options.network and _OFFLINE.search(output):
        lasting = f"The sandbox has no network. The user can allow it with the setting {settings}.network."
        return lasting + or_ask("network")
    return ""


def _repository_is_outside(workspace: Path) -> bool:
    """As for a folder deep in a checkout, a linked worktree or a submodule."""
    own = workspace / ".git"
    return own.is_file() or (not own.is_dir() and any((above / ".git").exists() for above in workspace.parents))


def _is_out_of_sight(path: Path, layout: Layout) -> bool:
    """By its name alone, so that the hint tells nothing about the machine's files."""
    return layout.access(path) is Access.HIDDEN and (path.is_relative_to(HOME) or not path.is_relative_to("/tmp"))
