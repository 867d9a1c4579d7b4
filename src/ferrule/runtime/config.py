"""Everything that a run needs to know of its agent."""

from __future__ import annotations

import dataclasses
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ferrule.limits import Limits
from ferrule.models import Model, ModelSettings
from ferrule.runtime.calls.approvals import Approver
from ferrule.runtime.calls.elicitation import Elicitor
from ferrule.runtime.hooks import Hooks
from ferrule.runtime.rules import Rules
from ferrule.runtime.toolbox import Toolbox
from ferrule.sessions.state import RunState
from ferrule.tools import Context

if TYPE_CHECKING:
    from ferrule.runtime.output import Output


class Briefing(NamedTuple):
    """What a program adds to its agents' system prompt."""

    advice: str = ""
    """On using tools. It stands in for the instructions when there are none."""
    facts: str = ""


Instructions = str | Callable[[Context[Any]], str | Awaitable[str | None] | None]
Briefer = Callable[[RunState, Path, bool], Briefing]
"""Called as a run begins, with its workspace and whether the run is a new one."""
ModelLoader = Callable[[str], Model]
"""Gives the model of a name, under the agent's settings, or for "" the default model. It may block."""


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class AgentConfig:
    """It closes nothing: the `Agent` that opened a model or a toolset does. So changed copies can share them."""

    name: str
    description: str
    model: Model | None
    """None means the default model, or for a team member its lead's."""
    load_model: ModelLoader
    instructions: str
    late_instructions: tuple[Instructions, ...] = ()
    """What follows `instructions`, and is worked out as a run begins."""
    toolbox: Toolbox
    tool_search: int | None
    output: Output | None
    settings: ModelSettings
    limits: Limits
    workspace: Path | None
    """None means the current folder, when a run begins."""
    approve: Approver | None
    elicit: Elicitor | None = None
    hooks: tuple[Hooks, ...]
    brief: Briefer | None = None

    @property
    def rules(self) -> Rules:
        """The toolbox keeps them, since they decide which tools it shows."""
        return self.toolbox.rules

    def replace(self, **changes: Any) -> AgentConfig:
        return dataclasses.replace(self, **changes)

    def own_model(self) -> Model:
        """The default model is chosen at its first use, since scripts often set their keys after building an agent."""
        return self.model or self.load_model("")
