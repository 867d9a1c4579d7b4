"""Wrap any model, so that calls written as text land, and so that it can use tools when its server cannot."""

from __future__ import annotations

import logging
import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING

from ferrule.errors import ModelError
from ferrule.events import NoticeEvent, ReasoningEvent, RetractEvent, TextEvent
from ferrule.messages import RawCall
from ferrule.models.base import Finish, Model, Part, Request, WrapperModel
from ferrule.models.encoding import is_json
from ferrule.models.portable import real_names, under_both_names
from ferrule.tools.repair import fit_call

if TYPE_CHECKING:
    from ferrule.dialects.reading import Reading
    from ferrule.tools.names import Names

log = logging.getLogger("ferrule")

NO_TOOL_SUPPORT = "%s has no tool support, so the tools are listed in the prompt (%s)."
_ALWAYS_THINKS = re.compile(r"deepseek-r1|qwq|-thinking|minimax-m2", re.IGNORECASE)


class TextualModel(WrapperModel):
    def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        settings = request.settings
        if self.inner.reads_own_text:
            return self.inner.stream(request)
        if settings.dialect == "native" or (self.inner.profile.native_calls and not _asks_for_text(request)):
            return self.inner.stream(request)
        return self._stream(request)

    async def _stream(self, request: Request) -> AsyncGenerator[Part, None]:
        model, profile = self.inner, self.inner.profile
        await model.prepare()
        while True:
            guided = not _asks_for_text(request) and model.is_guided(request.settings)
            as_text = _asks_for_text(request) or not (profile.takes_tools or guided)
            showed_calls, sent, thought = profile.shows_calls, request, False
            if as_text or not (showed_calls or guided):
                sent, thought = _as_text(request, model, lists_tools=as_text)
            listener = _Listener(request, model, thought)
            try:
                async with aclosing(model.stream(sent)) as parts:
                    async for part in parts:
                        # A grammar leaves no call in the text, and the answer may quote a tool's output.
                        for read in (part,) if guided else listener.take(part):
                            yield read
            except ModelError as error:
                if error.kind != "no_tools" or as_text or not request.tools:
                    raise
                profile.takes_tools = showed_calls and not profile.shows_calls  # if so, only the history was at fault
                continue
            for read in () if guided else listener.finish():
                yield read
            return


def _asks_for_text(request: Request) -> bool:
    return bool(request.settings.dialect or request.settings.prompt_template)


def _as_text(request: Request, model: Model, *, lists_tools: bool) -> tuple[Request, bool]:
    from ferrule.models.text_requests import TextRequests

    key = (TextRequests, model.name, request.settings.dialect, request.settings.prompt_template)
    if (writer := request.conversation.memo.get(key)) is None:
        writer = request.conversation.memo[key] = TextRequests(request.settings, model)
    if request.tools and not (model.profile.takes_tools or model.profile.announced or model.profile.dialect):
        model.profile.announced = True
        log.warning(NO_TOOL_SUPPORT, model.name, writer.name)
    return writer.write(request, lists_tools=lists_tools)


def _with_real_name(call: RawCall, names: Names, real: Mapping[str, str]) -> RawCall:
    found = names.find(call.name)
    return replace(call, name=real[found[0].name]) if len(found) == 1 and found[0].name in real else call


class _Listener:
    """One reply. The reader is made, and imported, only when text comes."""

    def __init__(self, request: Request, model: Model, in_thought: bool) -> None:
        self._tools = () if request.settings.tool_choice == "none" else request.tools
        self._profile, self._in_thought = model.profile, in_thought
        declared = request.settings.reasoning_prefilled
        self._declared = self._profile.reasoning_prefilled if declared is None else declared
        self._wants_json = request.output_schema is not None
        self._name, self._may_guess = model.name, declared is None
        self._start()

    def _start(self) -> None:
        self._reader: Reading | None = None
        self._server_parts_reasoning = False
        self._native: list[RawCall] = []
        self._finish: Finish | None = None

    def take(self, part: Part) -> Sequence[Part]:
        if isinstance(part, TextEvent):
            return (self._reader or self._new_reader()).feed(part.text, part)
        if isinstance(part, RawCall):
            self._native.append(part)
        elif isinstance(part, Finish):
            self._finish = part
        elif isinstance(part, NoticeEvent):
            return [part]
        else:
            if isinstance(part, RetractEvent):
                self._start()
            self._server_parts_reasoning = isinstance(part, ReasoningEvent)
            return [part]
        return []

    def _new_reader(self) -> Reading:
        from ferrule.dialects.reading import Reading

        habit = self._profile.closes_reasoning_late
        guess = self._may_guess and (habit or (habit is None and bool(_ALWAYS_THINKS.search(self._name))))
        prefilled = (self._declared or guess) and not self._server_parts_reasoning
        self._reader = Reading(
            under_both_names(self._tools), prefilled=prefilled, in_thought=self._in_thought and not prefilled
        )
        return self._reader

    def finish(self) -> list[Part]:
        finish, reader = self._finish or Finish(), self._reader
        if reader is None:
            return [*self._native, finish]
        from ferrule.dialects.reading import raw_calls

        whole, cut_off = reader.whole(), finish.reason != "stop"
        if self._wants_json and is_json(text := "".join(reader.chunks).strip()) and whole.answer() != text:
            # What looks like markup inside a value is data.
            return [RetractEvent("reread"), TextEvent(text), *self._native, replace(finish, text=text)]
        if whole.closed_late:
            self._profile.closes_reasoning_late = True
        elif reader.prefilled and not (whole.closed_reasoning or cut_off or (whole.calls and self._declared)):
            # The model ended without closing its reasoning, so this time it had none.
            self._profile.closes_reasoning_late = reader.prefilled = False
            whole = reader.whole(takes_calls=not self._declared)
        written = raw_calls(whole, cut_off=cut_off)
        if written and (real := real_names(self._tools)):
            written = [_with_real_name(call, reader.names, real) for call in written]
        if self._native and written:  # the server may have left the calls that it took, or their markers, in the text
            taken = [fit_call(call, reader.names, ())[:2] for call in self._native]
            fitted = ((call, fit_call(call, reader.names, ())) for call in written)
            written = [call for call, fit in fitted if fit.tool and not call.problem and fit[:2] not in taken]
        verbatim = "".join(whole.verbatim).strip() if written else None
        return [*reader.flush(whole), *written, *self._native, replace(finish, text=whole.answer(), written=verbatim)]
