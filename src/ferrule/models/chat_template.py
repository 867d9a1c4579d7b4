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
        self._tries_left = 3  # a proxy may pass on nothing but /v1

    async def vet(self, request: Request, ask: Ask) -> None:
        """Refuse a request that would lose something, as a server without tool support does. It comes back as text."""
        if not request.tools or request.settings.dialect == "native":
            return
        if self._dropped is None and self._tries_left:
            self._tries_left -= 1
            self._dropped = await self._find_dropped(ask)
        has_history = any(message.role == "tool" for message in request.messages)
        if self._dropped and ("tools" in self._dropped or has_history or request.settings.tool_choice):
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
        self._learn(dropped, f"{self._name} {PurePath(str(facts.get('model_path'))).name}")
        return dropped

    def _learn(self, dropped: list[str], names: str) -> None:
        """`names` has the file's too, since the one that the user gave need not tell the family."""
        profile = self._profile
        profile.learn_from_name(names)
        profile.shows_calls = not dropped or "tools" in dropped
        if dropped and not profile.dialect:
            from ferrule.dialects.registry import for_model

            profile.dialect = for_model(names).name
            if "tools" in dropped:
                log.warning(NO_TOOL_SUPPORT, self._name, profile.dialect)
