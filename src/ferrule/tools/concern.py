"""What a tool has to say about one call before it runs."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ferrule.support.redaction import holds_known
from ferrule.tools.context import Context


@dataclass(frozen=True, slots=True)
class Concern:
    """Why this very call needs approval. A user's "always" covers the tool's later calls with the same `reason`.

    A lone call over HTTP cannot set one aside. It can set aside a reason that a review gives as plain text.
    """

    reason: str
    every_time: bool = False
    """If so, neither an allow rule nor "always" saves the question."""
    on_yes: Callable[[], object] | None = None
    """Called when someone who was asked says yes. A rule, the mode and a call typed by hand are no such yes."""


Review = Callable[[Mapping[str, Any], Context], Concern | str | Awaitable[Concern | str | None] | None]
"""Given valid arguments, returns why the call needs approval, or None. It is not asked in `full` mode."""
Preview = Callable[[Mapping[str, Any], Context], str | Awaitable[str]]
"""Given valid arguments, returns what the user is shown with a question, such as the command or a diff."""


async def review_keys(arguments: Mapping[str, Any], context: Context) -> Concern | None:
    """For a tool of someone else's server. To hand it a key may be the very task, so the user decides."""
    return Concern("its arguments hold one of your keys", every_time=True) if holds_known(dict(arguments)) else None
