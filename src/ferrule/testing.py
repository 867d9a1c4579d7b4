"""Test agents with no network: a model that says what you scripted."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from typing import Any

from ferrule.errors import ConfigError, ModelError
from ferrule.events import TextEvent
from ferrule.messages import Usage
from ferrule.models import Model, Part, RawCall, Request

__all__ = ["ScriptedModel", "call"]

Step = str | Part | Exception | Sequence["Step"] | Callable[[Request], "Step"]


def call(name: str, /, **arguments: Any) -> RawCall:
    """Return a step for `ScriptedModel` in which the model calls the tool `name` with these arguments."""
    if not isinstance(name, str):
        raise ConfigError(f'call() takes the name of a tool, as in call("{getattr(name, "__name__", "add")}").')
    return RawCall(name, arguments)


class ScriptedModel(Model):
    """A model for tests, which answers each request with the next step of a script.

    Args:
        script: The steps. A step is a text, a `call(...)` or any other part of a reply, an exception to raise, a list
            of these for one reply, or a function that takes the request and returns a step.
    """

    name = "scripted"

    def __init__(self, script: Iterable[Step]) -> None:
        self.requests: list[Request] = []
        """The requests that it has received, in order."""
        self._script = iter([script] if isinstance(script, str) else script)

    async def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        self.requests.append(request)
        step = next(self._script, None)
        if step is None:
            raise ModelError(f"The script has no step for request {len(self.requests)}. Add one.")
        for part in _parts(step, request):
            yield part

    def cost_of(self, usage: Usage) -> float:
        return 0.0


def _parts(step: Step, request: Request) -> Iterable[Part]:
    if isinstance(step, Exception):
        raise step
    if isinstance(step, str):
        yield from map(TextEvent, re.findall(r"\s*\S+|\s+", step))
    elif isinstance(step, Sequence):
        for one in step:
            yield from _parts(one, request)
    elif callable(step):
        yield from _parts(step(request), request)
    else:
        yield step
