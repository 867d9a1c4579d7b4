"""One run's spans, in OpenTelemetry's GenAI conventions.

A span is current only while its own work is awaited. Across a `yield` it would leak into the consumer's code.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import AbstractContextManager, aclosing
from dataclasses import dataclass
from typing import Any, TypeVar

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from ferrule.errors import ModelError
from ferrule.events import (
    DoneEvent,
    Event,
    NoticeEvent,
    ReasoningEvent,
    RetractEvent,
    TextEvent,
    ToolCallEvent,
    ToolResultEvent,
)
from ferrule.messages import RawCall, ToolCall, Usage, UserMessage
from ferrule.models import Finish, Model, Part, Request
from ferrule.runtime.hooks import Hooks, Proceed
from ferrule.runtime.tracing import content
from ferrule.sessions import Session
from ferrule.tools import Context
from ferrule.version import __version__

T = TypeVar("T")

_PROVIDERS = {
    **dict.fromkeys(("local", "llamacpp"), "llama.cpp"),
    "openai-responses": "openai",
    "azure": "azure.ai.openai",
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "bedrock-mantle": "aws.bedrock",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_REASONS = {"filter": "content_filter"}


@dataclass(slots=True)
class _Call:
    """A call's span waits for the result, which is reported in the calls' order and so perhaps long after the work."""

    span: Span
    ended: int | None = None
    error: str | None = None


class RunTrace:
    def __init__(
        self, agent_name: str, model: Model, session: Session, instructions: str, prompt: UserMessage | None
    ) -> None:
        self._tracer = trace.get_tracer("ferrule", __version__)
        self._name, self._model, self._session = agent_name, model, session
        self._instructions, self._prompt = instructions, prompt
        self._captures = content.is_wanted()
        self._span: Span = trace.INVALID_SPAN
        self._announced: dict[str, ToolCallEvent] = {}
        self._calls: dict[str, _Call] = {}

    def hooks(self) -> Hooks:
        return Hooks(around_run=self._around_run, around_request=self._around_request, around_call=self._around_call)

    async def _around_run(self, events: AsyncGenerator[Event, None], _: Context) -> AsyncGenerator[Event, None]:
        """Pass a run's events on, inside its span."""
        attributes = _model_attributes(self._model) | {"gen_ai.agent.name": self._name or None}
        span = self._span = self._start("invoke_agent", self._name, attributes, under_current=True)
        self._note_input(span, self._instructions, [self._prompt] if self._prompt else [])
        try:
            async with aclosing(_within(span, events)) as watched:
                async for event in watched:
                    if event.parent:
                        pass  # a member's run has spans of its own
                    elif isinstance(event, ToolCallEvent):
                        self._announced[event.id] = event
                    elif isinstance(event, ToolResultEvent):
                        self._end_call(event)
                    elif isinstance(event, NoticeEvent) and event.fraction is None:
                        text = {"ferrule.notice.text": event.text} if self._captures else {}
                        span.add_event("ferrule.notice", {"ferrule.notice.kind": event.kind} | text)
                    elif isinstance(event, DoneEvent):
                        self._note_output(span, event.finish_reason, event.usage, content.text_parts(event.text))
                        span.set_attributes(_model_attributes(self._model))  # a default model has its name only now
                        span.end()  # the consumer may never ask for another event
                    yield event
        except BaseException as error:
            self._fail(span, _error_type(error), str(error))
            raise
        finally:
            for call in self._calls.values():
                if call.error or not call.ended:
                    self._fail(call.span, call.error or "cancelled", "")
                call.span.end(call.ended)
            if span.is_recording():
                span.end()

    async def _around_call(self, proceed: Proceed, call: ToolCall, _: Context) -> Any:
        is_inner = call.id not in self._announced  # a tool made it, so it goes under that tool's span
        running = self._calls[call.id] = _Call(self._start_call(call.id, call.name, call.arguments, is_inner))
        try:
            with _current(running.span):
                return await proceed()
        except BaseException as error:
            running.error = _error_type(error)
            raise
        finally:
            running.ended = time.time_ns()
            if is_inner and self._span.is_recording():  # or the run's end has ended it
                del self._calls[call.id]
                if running.error:
                    self._fail(running.span, running.error, "")
                running.span.end()

    async def _around_request(self, model: Model, request: Request, _: Context) -> AsyncGenerator[Part, None]:
        attributes = _model_attributes(model) | _request_attributes(request)
        kind = SpanKind.INTERNAL if model.name.startswith("local:") else SpanKind.CLIENT
        span = self._start("chat", attributes["gen_ai.request.model"], attributes, kind)
        self._note_input(span, request.instructions, request.messages)
        finish, started = Finish(), time.perf_counter()
        reply: list[Part] = []
        try:
            async with aclosing(_within(span, model.stream(request))) as parts:
                async for part in parts:
                    if isinstance(part, NoticeEvent):
                        yield part
                        continue
                    if not reply:
                        span.set_attribute("gen_ai.response.time_to_first_chunk", time.perf_counter() - started)
                    if isinstance(part, RetractEvent):
                        reply.clear()
                    reply.append(part)
                    finish = part if isinstance(part, Finish) else finish
                    yield part
            if finish.model:
                span.set_attribute("gen_ai.response.model", finish.model)
            called = finish.reason == "stop" and any(isinstance(part, RawCall) for part in reply)
            self._note_output(span, "tool_call" if called else finish.reason, finish.usage, _reply_parts(reply, finish))
        except BaseException as error:
            self._fail(span, _error_type(error), str(error))
            raise
        finally:
            span.end()

    def _start(
        self,
        operation: str,
        subject: str,
        attributes: dict[str, Any],
        kind: SpanKind = SpanKind.INTERNAL,
        *,
        under_current: bool = False,
    ) -> Span:
        parent = None if under_current else trace.set_span_in_context(self._span)
        attributes = attributes | {"gen_ai.operation.name": operation, "gen_ai.conversation.id": self._session.id}
        given = {name: value for name, value in attributes.items() if value is not None}
        return self._tracer.start_span(f"{operation} {subject}".strip(), parent, kind, given)

    def _start_call(self, id: str, name: str, arguments: object, is_inner: bool = False) -> Span:
        attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": id, "gen_ai.tool.type": "function"}
        if self._captures and arguments is not None:
            attributes["gen_ai.tool.call.arguments"] = content.encode(arguments)
        return self._start("execute_tool", name, attributes, under_current=is_inner)

    def _end_call(self, result: ToolResultEvent) -> None:
        announced = self._announced.pop(result.id, None)
        call = self._calls.pop(result.id, None) or _Call(
            self._start_call(result.id, result.name, announced and announced.arguments), error="not_run"
        )
        if not result.ok:
            # While the run goes on, only its time limit cancels a call or leaves it behind.
            timed_out = call.error == "cancelled" or not (call.error or call.ended)
            self._fail(call.span, "timeout" if timed_out else call.error or "tool_error", result.text)
        elif self._captures:
            call.span.set_attribute("gen_ai.tool.call.result", content.clean(result.text))
        call.span.end(call.ended)

    def _note_input(self, span: Span, instructions: str, messages: Any) -> None:
        if self._captures and span.is_recording():
            span.set_attribute("gen_ai.input.messages", content.encode(list(map(content.write_message, messages))))
            if instructions:
                span.set_attribute("gen_ai.system_instructions", content.encode(content.text_parts(instructions)))

    def _note_output(self, span: Span, reason: str, usage: Usage, parts: list[content.Json]) -> None:
        reason = _REASONS.get(reason, reason)
        span.set_attribute("gen_ai.response.finish_reasons", [reason])
        if usage.total_tokens:
            span.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens)
            span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
            span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens)
            span.set_attribute("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens)
        if self._captures:
            message = {"role": "assistant", "parts": parts, "finish_reason": reason}
            span.set_attribute("gen_ai.output.messages", content.encode([message]))

    def _fail(self, span: Span, kind: str, text: str) -> None:
        if span.is_recording():
            span.set_attribute("error.type", kind)
            # An error's text often quotes a prompt or an argument.
            span.set_status(StatusCode.ERROR, content.clean(text) if self._captures else None)


def _current(span: Span) -> AbstractContextManager[Span]:
    return trace.use_span(span, record_exception=False, set_status_on_exception=False)


async def _within(span: Span, items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    try:
        while True:
            with _current(span):
                try:
                    item = await anext(items)
                except StopAsyncIteration:
                    return
            yield item
    finally:
        with _current(span):
            await items.aclose()


def _error_type(error: BaseException) -> str:
    if isinstance(error, asyncio.CancelledError | GeneratorExit):
        return "cancelled"
    return error.kind if isinstance(error, ModelError) else type(error).__qualname__


def _model_attributes(model: Model) -> dict[str, Any]:
    provider, _, name = model.name.partition(":")
    return {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": name or provider}


def _request_attributes(request: Request) -> dict[str, Any]:
    return {
        "gen_ai.request.temperature": request.settings.temperature,
        "gen_ai.request.max_tokens": request.settings.max_tokens,
        "gen_ai.request.stop_sequences": request.settings.stop,
        "gen_ai.request.stream": True,
        "gen_ai.output.type": None if request.output_schema is None else "json",
    }


def _reply_parts(reply: list[Part], finish: Finish) -> list[content.Json]:
    thought = "".join(part.text for part in reply if isinstance(part, ReasoningEvent))
    text = "".join(part.text for part in reply if isinstance(part, TextEvent)) if finish.text is None else finish.text
    calls = [content.call_part(part) for part in reply if isinstance(part, RawCall)]
    return [*content.text_parts(thought, "reasoning"), *content.text_parts(text), *calls]
