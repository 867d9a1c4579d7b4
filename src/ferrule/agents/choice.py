"""What a remote caller may ask of a server or a worker."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ferrule.runtime.rules import NO_RULES, Rules

if TYPE_CHECKING:
    from ferrule.runtime.output import Output


@dataclass(frozen=True, slots=True)
class Choice:
    """It holds names, never a file or a URL, and `Host` checks them. What is left empty stays the operator's."""

    agent: str = ""
    model: str = ""
    tools: tuple[str, ...] | None = None
    """Some of the agent's own."""
    rules: Rules = NO_RULES
    """They can only restrict."""
    instructions: str = ""
    """Added to the agent's."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `ModelSettings`."""
    output: Output | None = None

    @classmethod
    def read(cls, names: Mapping[str, Any]) -> Choice:
        return cls(names["agent"], names["model"], None if names["tools"] is None else tuple(names["tools"]))

    def names(self) -> dict[str, Any]:
        """The part that a session keeps for its next run, as JSON."""
        return {"agent": self.agent, "model": self.model, "tools": None if self.tools is None else list(self.tools)}
