"""Decide whether a call runs confined, unconfined or not at all."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from ferrule.errors import ToolError
from ferrule.sandbox import background, survey
from ferrule.sandbox.bubblewrap import Access, probe
from ferrule.sandbox.enclosure import Enclosure
from ferrule.sandbox.layout import Layout
from ferrule.sandbox.options import Options
from ferrule.sandbox.planning import Planner
from ferrule.support.home import expand_user
from ferrule.support.places import holds_home
from ferrule.tools import Context
from ferrule.tools.concern import Concern
from ferrule.undo.recording import Recorder

log = logging.getLogger("ferrule")

_HOLDS_HOME = "the workspace is or contains your home folder, so the sandbox cannot protect your files"
_UNSEARCHED = (
    "the workspace could not be searched in full for key files (the limits are "
    f"{survey.MAX_NAMES:,} names and {survey.MAX_MOUNTS} key files and repositories), so some may be readable"
)
_REQUESTS = {
    "network": "it would run with the network, and could send out whatever it can read in the workspace",
    "outside": "it would run outside the sandbox, with all your rights",
}


class Runner:
    """`access` is what one call asks for beyond the sandbox: "network", "outside", or nothing."""

    def __init__(self, toolset: str, options: Options, code: Sequence[Path], skills: Sequence[Path]) -> None:
        self._toolset, self._options, self._has_warned = toolset, options, False
        self._planner, self._recorder = Planner(code, skills, [*map(expand_user, options.readable)]), Recorder(code)

    def concern(self, context: Context, access: str = "") -> Concern | None:
        request, usual = self._request(access), None
        if problem := probe().problem:
            reason = f"it would run with no sandbox, with all your rights. {problem.removesuffix('.')}"
            return Concern(reason, every_time=bool(request))
        if access != "outside":
            workspace = workspace_of(context)
            if holds_home(workspace):
                usual = _HOLDS_HOME
            elif not (usual := _doubt(layout := self._planner.lay_out(workspace))):
                usual = self._recorder.command_concern(context, layout.writable_outside)
        reason = ", and ".join(filter(None, (request, usual)))
        return Concern(reason, every_time=bool(request)) if reason else None

    @contextmanager
    def enclose(self, context: Context, access: str = "") -> Iterator[Enclosure]:
        """Every command and piece of Python runs within this, and has ended or is frozen when it is left."""
        layout = self.layout_for(context, access)
        with self._recorder.around_command(context, layout.writable_outside if layout else ()) as cover:
            if layout and cover.without_copy:
                layout = self.layout_for(context, access, cover.without_copy)
            while layout and background.stop_outdated(layout):
                layout = self.layout_for(context, access, cover.without_copy)
            options = replace(self._options, network=True) if access == "network" else self._options
            enclosure = Enclosure(self._toolset, workspace_of(context), options, self._planner, layout, cover.leave)
            try:
                yield enclosure
            finally:
                enclosure.sweep()

    def watching(self, context: Context) -> AbstractContextManager[object]:
        """Around a call that waits for a job, whose changes meanwhile are then the turn's."""
        return self._recorder.around_command(replace(context, approved=True), ())

    def layout_for(self, context: Context, access: str = "", protected: Iterable[Path] = ()) -> Layout | None:
        """None means unconfined. This checks for itself, so a call that skipped its review is refused.

        `protected` are more paths to keep read-only.
        """
        if context.mode == "full":
            return self._unconfined("The mode is full.")
        if problem := probe().problem:
            if context.approved:
                return self._unconfined(problem)
            raise ToolError(f"Nothing ran: there is no sandbox, and nobody approved running without one. {problem}")
        layout = None if access == "outside" else self._planner.lay_out(workspace_of(context), protected)
        if (reason := self._request(access) or (layout and _doubt(layout))) and not context.approved:
            raise ToolError(f"Nothing ran. It needs approval: {reason}.")
        if layout and context.lead_session and (attached := context.lead_session.log.copies.folder):
            layout.mounts[attached] = Access.READ
        return layout

    def _request(self, access: str) -> str | None:
        return None if access == "network" and self._options.network else _REQUESTS.get(access)

    def _unconfined(self, why: str) -> Layout | None:
        if not self._has_warned:
            self._has_warned = True
            log.warning("%s runs without a sandbox, with all your rights. %s", self._toolset, why)
        return None


def workspace_of(context: Context) -> Path:
    if not (workspace := context.workspace.resolve()).is_dir():
        raise ToolError(f"Nothing ran: the workspace {workspace} is not a folder.")
    return workspace


def _doubt(layout: Layout) -> str | None:
    return _HOLDS_HOME if holds_home(layout.workspace) else None if layout.complete else _UNSEARCHED
