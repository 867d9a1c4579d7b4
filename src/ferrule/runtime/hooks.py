"""Code that watches a run or changes its calls. Rules, approvals and storing are no hooks: nothing may skip those."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from ferrule.events import Event
from ferrule.messages import ToolCall, ToolResult
from ferrule.models import Model, Part, Request
from ferrule.models.base import WrapperModel
from ferrule.tools import Context

Events = AsyncGenerator[Event, None]

AroundRun = Callable[[Events, Context], Events]
"""Gets the run's events, and yields them on."""
AroundRequest = Callable[[Model, Request], AsyncGenerator[Part, None]]
"""Stands in for `model.stream(request)`."""
AroundCall = Callable[[ToolCall], AbstractContextManager[object]]
"""Entered around the tool's own code, once the call is approved."""
BeforeCall = Callable[[ToolCall, Context], Mapping[str, Any] | Awaitable[Mapping[str, Any] | None] | None]
"""May return other arguments for the call, or raise `ToolError` to stop it."""
AfterCall = Callable[[ToolCall, ToolResult, Context], str | Awaitable[str | None] | None]
"""May return another text for the result, or raise `ToolError` to fail it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Hooks:
    """Set only those that you need; the others cost nothing.

    Of several `Hooks`, the last is the outermost around something, and has the last word before and after a call.
    """

    around_run: AroundRun | None = None
    around_request: AroundRequest | None = None
    around_call: AroundCall | None = None
    before_call: BeforeCall | None = None
    after_call: AfterCall | None = None


def with_request_hooks(model: Model, hooks: Sequence[Hooks]) -> Model:
    for one in hooks:
        if one.around_request:
            model = _HookedModel(model, one.around_request)
    return model


def joined_around_call(hooks: Sequence[Hooks]) -> AroundCall | None:
    """None if no hook watches calls, so that quick tools keep their fast path."""
    if not (watchers := [one.around_call for one in reversed(hooks) if one.around_call]):
        return None

    @contextmanager
    def around(call: ToolCall) -> Iterator[None]:
        with ExitStack() as stack:
            for watcher in watchers:
                stack.enter_context(watcher(call))
            yield

    return around


class _HookedModel(WrapperModel):
    def __init__(self, inner: Model, around: AroundRequest) -> None:
        self.inner, self._around = inner, around

    def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        return self._around(self.inner, request)
