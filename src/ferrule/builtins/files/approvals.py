"""Ask about a path before a call, and hold the call to what was approved."""

from __future__ import annotations

import os
from pathlib import Path

from ferrule.builtins import Surroundings
from ferrule.builtins.files.guard import Guard
from ferrule.errors import ToolError
from ferrule.tools import Context
from ferrule.tools.concern import Concern


class Approvals:
    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings = surroundings
        self._asked: dict[tuple[Path, str, str], Concern] = {}

    def review(self, context: Context, given: str, *, writing: bool) -> Concern | None:
        guard, meant = self._look(context, given, writing)
        if concern := guard.concern(meant, guard.resolve(meant), writing=writing):
            self._asked[context.workspace, context.call_id, given] = concern
        return concern

    def permit(self, context: Context, given: str, *, writing: bool) -> tuple[Guard, Path]:
        """Checks again, since an earlier call of the same step may have made or moved a link."""
        guard, meant = self._look(context, given, writing)
        path = guard.resolve(meant)
        asked = self._asked.pop((context.workspace, context.call_id, given), None)
        concern = None if context.mode == "full" else guard.concern(meant, path, writing=writing)
        if concern and not (context.approved and asked in (None, concern)):
            raise ToolError(f"Nothing was done: {concern.reason}, and that was not approved. Call again to ask.")
        return guard, path

    def _look(self, context: Context, given: str, writing: bool) -> tuple[Guard, str]:
        """An attachment can be read by its bare name too, unless the workspace has a file of that name."""
        copies = context.lead_session.log.copies if context.lead_session and not writing else None
        if copies and given and given in copies.paths and not os.path.lexists(context.workspace / given):
            given = str(copies.paths[given])
        return Guard(self._surroundings, context.workspace, copies.folder if copies else None), given
