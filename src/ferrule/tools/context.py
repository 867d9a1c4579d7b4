"""What a running tool may use."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ferrule.errors import ToolError
from ferrule.messages import File, UserMessage

if TYPE_CHECKING:
    from ferrule.models import Model
    from ferrule.sessions import Session


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """Give a tool a parameter of this type to receive it. The model never sees that parameter."""

    workspace: Path = field(default_factory=Path.cwd)
    deps: Any = None
    """Whatever the caller passed to the run."""
    state: dict[str, Any] = field(default_factory=dict)
    """Shared by all calls in one session."""
    model: Model | None = None
    session: Session | None = None
    attachments: tuple[File, ...] = ()
    agent: str = "agent"
    """The running agent's name."""
    mode: Literal["read_only", "auto", "full"] = "auto"
    approved: bool = False
    """Whether the tool's `review` had a concern that the user, or a rule of theirs, has set aside. True in `full`."""
    call_id: str = ""
    _scope: Any = field(default=None, repr=False)
    """What a run inside this call shares with this run."""
    _emit: Callable[[Any], object] | None = field(default=None, repr=False)
    _ask: Callable[..., Awaitable[str]] | None = field(default=None, repr=False)
    _on_progress: Callable[[str, float | None], object] | None = field(default=None, repr=False)
    _set_timer: Callable[[bool], object] = field(default_factory=lambda: bool, repr=False)
    """For async code that queues before it works: False stops the call's time limit, and True starts it afresh."""

    def progress(self, text: str, fraction: float | None = None) -> None:
        """Tell the user how far the call is, from any thread. The model does not see it."""
        if self._on_progress:
            self._on_progress(text, fraction)

    async def ask(
        self, prompt: str, *, instructions: str = "", files: Iterable[File] = (), model: Model | str | None = None
    ) -> str:
        """Put one question to the run's model, or to another. Its tokens count for the run. Raises `ToolError`."""
        if not self._ask:
            raise ToolError("This tool asks a model, so call it through an Agent.")
        return await self._ask(self, UserMessage(prompt, tuple(files)), instructions, model)
