"""What a tool has to say about one call before it runs."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ferrule.tools.context import Context


@dataclass(frozen=True, slots=True)
class Concern:
    """Why this very call needs approval. A user's "always" covers the tool's later calls with the same `reason`.

    A lone call over HTTP cannot set one aside. It can set aside a reason that a review gives as plain text.
    """

    reason: str
    every_time: bool = False
    """If so, neither an allow rule nor "always" saves the question."""


Review = Callable[[Mapping[str, Any], Context], Concern | str | Awaitable[Concern | str | None] | None]
"""Given valid arguments, returns why the call needs approval, or None. It is not asked in `full` mode."""
Preview = Callable[[Mapping[str, Any], Context], str | Awaitable[str]]
"""Given valid arguments, returns what the user is shown with a question, such as the command or a diff."""
