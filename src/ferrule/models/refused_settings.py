"""Do without a setting that a model does not take. Nothing is remembered until a request has passed without it."""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from ferrule.errors import ModelError
from ferrule.events import NoticeEvent
from ferrule.models.base import SAMPLING_SETTINGS, ModelSettings, Part, Request
from ferrule.models.failures import says

log = logging.getLogger("ferrule")

# A value out of range is the user's mistake, and is not among these.
_NOT_TAKEN = (
    "deprecated|unsupported|n[o']t (?:be )?(?:support|allowed|permitted|enabled)|(?:may|can) only be"
    "|only .{1,20} allowed|unknown (?:name|field|parameter)|unrecogni[sz]ed"
)
_ABOUT_THINKING = "^(?!.*(?:block|signature|tool_choice)).*(?:thinking|between_tools)"


class RefusedSettings:
    """Serves one model. `efforts` gives the reasoning effort to try after one that was refused."""

    def __init__(self, model: str, efforts: Mapping[str, str]) -> None:
        self._model, self._efforts = model, efforts
        self._changes: dict[str | None, dict[str, Any]] = {}
        """By the effort that was asked for, since many models take a temperature only while they do not reason."""

    async def send(
        self, request: Request, send: Callable[[Request], AsyncGenerator[Part, None]]
    ) -> AsyncGenerator[Part, None]:
        effort = request.settings.reasoning_effort
        changes, cause = self._changes.get(effort, {}), None
        while True:
            sent = replace(request, settings=replace(request.settings, **changes)) if changes else request
            began = False
            try:
                async with aclosing(send(sent)) as parts:
                    async for part in parts:
                        if not (began or isinstance(part, NoticeEvent)):
                            began = True
                            if cause:
                                self._remember(effort, changes, cause)
                        yield part
                return
            except ModelError as error:
                if began or error.kind != "request" or not (more := self._changes_for(error, sent.settings)):
                    raise
                changes, cause = changes | more, cause or error

    def _changes_for(self, error: ModelError, settings: ModelSettings) -> dict[str, Any]:
        given = [name for name in SAMPLING_SETTINGS if getattr(settings, name) is not None]
        named = [name for name in given if says(rf"\b{name.replace('_', '.?')}\b", error)]
        if named == ["temperature", "top_p"] and says("both", error):  # Claude takes either
            return {"top_p": None}
        if named := named or [name for name in given if name.endswith("penalty") and says(r"\bpenalty", error)]:
            return dict.fromkeys(named) if says(_NOT_TAKEN, error) else {}
        other = self._efforts.get(settings.reasoning_effort or "")
        return {"reasoning_effort": other} if other and says(_ABOUT_THINKING, error) else {}

    def _remember(self, effort: str | None, changes: dict[str, Any], cause: ModelError) -> None:
        if self._changes.get(effort) != changes:  # requests that were refused together warn once
            self._changes[effort] = changes
            told = (f"with {name} {value}" if value else f"without {name}" for name, value in changes.items())
            log.warning("%s is asked %s from now on. %s", self._model, " and ".join(told), cause)
