"""What a tool has to say about one call before it runs."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ferrule.support.redaction import holds_known
from ferrule.tools.context import Context


@dataclass(frozen=True, slots=True)
class Concern:
    """The reason why one tool call needs approval. A tool's `review` function can return it.

    A direct tool call over HTTP counts as approval for a reason given as plain text, but not for a `Concern`.
    """

    reason: str
    """The text that the user sees. An answer of "always" covers the tool's later calls with the same reason."""
    every_time: bool = False
    """Whether to ask every time, even if there is an allow rule or the user has answered "always"."""
    on_yes: Callable[[], object] | None = None
    """A function to call when someone is asked and approves. It is not called if the call runs without asking."""


Review = Callable[[Mapping[str, Any], Context], Concern | str | Awaitable[Concern | str | None] | None]
"""Given valid arguments, returns why the call needs approval, or None. It is not asked in `full` mode."""
Preview = Callable[[Mapping[str, Any], Context], str | Awaitable[str]]
"""Given valid arguments, returns what the user is shown with a question, such as the command or a diff."""


async def review_keys(arguments: Mapping[str, Any], context: Context) -> Concern | None:
    """For a tool of someone else's server. To hand it a key may be the very task, so the user decides."""
    return Concern("its arguments hold one of your keys", every_time=True) if holds_known(dict(arguments)) else None
