"""The conditions under which one command or piece of Python runs."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ferrule.sandbox.bubblewrap import probe, wrap
from ferrule.sandbox.environment import variables
from ferrule.sandbox.hints import hint_for
from ferrule.sandbox.layout import Layout
from ferrule.sandbox.options import Options
from ferrule.sandbox.planning import Planner
from ferrule.sandbox.process import Process

log = logging.getLogger("ferrule")

_BUBBLEWRAP_PROCESSES = 2


@dataclass
class Enclosure:
    toolset: str
    workspace: Path
    options: Options
    planner: Planner
    layout: Layout | None
    """None means unconfined."""
    leave: Callable[[], None]
    """Tells undo that the command goes on in the background."""
    notes: list[str] = field(default_factory=list)
    """What the model should know besides the output."""

    def start(self, command: list[str], *, talks: bool = False, loopback: int | None = None) -> Process:
        """`loopback` is the descriptor of a private network to run in."""
        options, layout = self.options, self.layout
        job: dict[str, Any] = {"command": command, "held": [], "watched": [], "wrappers": 0, "limits": None}
        if layout:
            mounts, ignored = layout.mounts, layout.git_ignore()
            job = {
                "command": wrap(probe().program, command, self.workspace, mounts, options, layout.links, ignored),
                "held": [*map(str, dict.fromkeys(layout.held))],
                "watched": [*map(str, layout.watched)],
                "wrappers": _BUBBLEWRAP_PROCESSES,
                "limits": {"processes": options.processes, "memory": options.memory},
            }
        job["loopback"] = loopback if layout and not options.network else None
        return Process(job | {"variables": variables(options, layout)}, self.workspace, options, talks=talks)

    def sweep(self) -> None:
        for note in self.planner.sweep(self.layout) if self.layout else ():
            if note not in self.notes:
                log.warning("%s", note)
                self.notes.append(note)

    def hint(self, output: str, *, failed: bool) -> str:
        return hint_for(output, self.layout, self.options, self.toolset, failed=failed) if self.layout else ""
