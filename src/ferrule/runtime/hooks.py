"""Code that watches a run or changes its calls. Rules, approvals and storing are no hooks: nothing may skip those."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ferrule.events import Event
from ferrule.messages import ToolCall, ToolResult
from ferrule.models import Model, Part, Request
from ferrule.models.base import WrapperModel
from ferrule.tools import Context

Events = AsyncGenerator[Event, None]
Proceed = Callable[[], Awaitable[Any]]

AroundRun = Callable[[Events, Context[Any]], Events]
"""Gets the run's events, and yields them on."""
AroundRequest = Callable[[Model, Request, Context[Any]], AsyncGenerator[Part, None]]
"""Stands in for `model.stream(request)`."""
AroundCall = Callable[[Proceed, ToolCall, Context[Any]], Awaitable[Any]]
"""Stands in for an approved call. Awaiting its first argument runs the tool, and gives what the tool returned."""
BeforeCall = Callable[[ToolCall, Context[Any]], Mapping[str, Any] | Awaitable[Mapping[str, Any] | None] | None]
"""May return other arguments for the call, or raise `ToolError` to stop it."""
AfterCall = Callable[[ToolCall, ToolResult, Context[Any]], str | Awaitable[str | None] | None]
"""May return another text for the result, or raise `ToolError` to fail it."""


class Hooks:
    """Your own functions, which run around a run, a model request or a tool call.

    Pass the functions that you need, or define them as methods of a subclass. If an agent has several `Hooks`, the last
    one is the outermost and has the last word. No hook can skip a permission rule or an approval.

    Args:
        around_run: An async generator `(events, context)` that yields the run's events on. It can raise an exception to
            stop the run.
        around_request: An async generator `(model, request, context)` that is called in place of
            `model.stream(request)`. It can change the request or ask another model.
        around_call: An async function `(proceed, call, context)` that is called in place of an approved tool call.
            `await proceed()` runs the tool and returns its value.
        before_call: A function `(call, context)`, sync or async, that sees each valid call before any approval. It can
            return other arguments, or raise `ToolError` to stop the call.
        after_call: A function `(call, result, context)`, sync or async, that sees each result. It can return another
            text, or raise `ToolError` to withhold the result.
    """

    def __init__(
        self,
        *,
        around_run: AroundRun | None = None,
        around_request: AroundRequest | None = None,
        around_call: AroundCall | None = None,
        before_call: BeforeCall | None = None,
        after_call: AfterCall | None = None,
    ) -> None:
        around = {"around_run": around_run, "around_request": around_request, "around_call": around_call}
        given = around | {"before_call": before_call, "after_call": after_call}
        vars(self).update({name: function for name, function in given.items() if function})


def functions_of(hooks: Sequence[Hooks], name: str) -> tuple[Any, ...]:
    """Those of one kind, the innermost first."""
    return tuple(getattr(one, name) for one in hooks if hasattr(one, name)) if hooks else ()


def with_request_hooks(model: Model, hooks: Sequence[Hooks], new_context: Callable[[], Context]) -> Model:
    for around in functions_of(hooks, "around_request"):
        model = _HookedModel(model, around, new_context())
    return model


async def through(arounds: Sequence[AroundCall], proceed: Proceed, call: ToolCall, context: Context) -> Any:
    for around in arounds:
        proceed = partial(around, proceed, call, context)
    return await proceed()


class _HookedModel(WrapperModel):
    def __init__(self, inner: Model, around: AroundRequest, context: Context) -> None:
        self.inner, self._around, self._context = inner, around, context

    def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        return self._around(self.inner, request, self._context)
