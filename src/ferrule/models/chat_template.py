"""Find out what a chat template shows its model, by having llama.cpp render a conversation with a call in it.

A template may take tools and still drop the calls from the history. Its model then sees a result with no call,
and makes the call again.
"""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from pathlib import PurePath

from ferrule.errors import ModelError
from ferrule.models.base import Profile, Request
from ferrule.models.encoding import Json
from ferrule.models.textual import NO_TOOL_SUPPORT

log = logging.getLogger("ferrule")

Ask = Callable[[str, Json | None], Awaitable[Json]]
"""Sends a body, or None for a GET, to a path of llama.cpp's server. The answer is empty if that failed."""

_MARKS = {"tools": "mark-of-the-tool", "calls": "mark-of-the-call", "results": "mark-of-the-result"}
_ABILITIES = {"tools": "supports_tools", "calls": "supports_tool_calls"}
_ID = "call12345"  # Mistral's template wants nine letters or digits
_PARAMETERS = {"type": "object", "properties": {"word": {"type": "string", "description": "A word"}}, "required": []}
_TOOL = {"type": "function", "function": {"name": "look_up", "description": _MARKS["tools"], "parameters": _PARAMETERS}}
_CALL = {"name": "look_up", "arguments": f'{{"word": "{_MARKS["calls"]}"}}'}
_MESSAGES: list[Json] = [
    {"role": "user", "content": "Look it up."},
    {"role": "assistant", "content": "", "tool_calls": [{"id": _ID, "type": "function", "function": _CALL}]},
    {"role": "tool", "tool_call_id": _ID, "name": "look_up", "content": _MARKS["results"]},
    {"role": "assistant", "content": "Done."},
    {"role": "user", "content": "Thanks."},
]


class TemplateCheck:
    """Serves one model."""

    def __init__(self, name: str, profile: Profile) -> None:
        self._name, self._profile = name, profile
        self._dropped: list[str] | None = None

    async def vet(self, request: Request, ask: Ask) -> None:
        """Refuse a request's tools as a server without tool support would, so that all of it is sent as text."""
        if not request.tools or request.settings.dialect == "native":
            return
        if self._dropped is None:
            self._dropped = await self._find_dropped(ask)
        if self._dropped:
            raise ModelError(f"The chat template of {self._name} drops the {', '.join(self._dropped)}.", "no_tools")

    async def _find_dropped(self, ask: Ask) -> list[str] | None:
        """None if the server did not say, as while it is loading."""

        async def render(messages: list[Json]) -> str:
            return str((await ask("/apply-template", {"messages": messages, "tools": [_TOOL]})).get("prompt") or "")

        facts = await ask("/props", None)
        if prompt := await render(_MESSAGES) or await render(_MESSAGES[:1]):  # a template may raise at a result
            dropped = [part for part, mark in _MARKS.items() if mark not in prompt]
        elif facts:
            abilities = facts.get("chat_template_caps") or {}
            dropped = [part for part, ability in _ABILITIES.items() if abilities.get(ability) is False]
        else:
            return None
        if dropped and not self._profile.dialect:
            from ferrule.dialects.registry import for_model

            # The name that the user gave need not tell the family.
            self._profile.dialect = for_model(f"{self._name} {PurePath(str(facts.get('model_path'))).name}").name
            level = logging.WARNING if "tools" in dropped else logging.DEBUG
            log.log(level, NO_TOOL_SUPPORT, self._name, self._profile.dialect)
        return dropped
