"""What a client asks of a worker: a job, and the rules that it adds to the worker's own."""

from __future__ import annotations

import copy
from dataclasses import asdict, dataclass, field
from typing import Any

from ferrule.agents.agent import Agent
from ferrule.agents.hosting import Choice, Host
from ferrule.agents.jobs import Job
from ferrule.errors import ConfigError
from ferrule.runtime.rules import Permissions, read_mode, tighter
from ferrule.sessions import Session


@dataclass(frozen=True, slots=True)
class Rules:
    """They can only restrict."""

    mode: str | None = None
    ask: list[str] = field(default_factory=list)
    deny: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, session: Session) -> Rules:
        """Those of its last job."""
        kept = session._notes.get("command", {}).get("cluster", {})
        return cls(kept.get("mode"), kept.get("ask", []), kept.get("deny", []))

    def beside(self, other: Rules) -> Rules:
        mode = tighter(self.mode, other.mode) if self.mode and other.mode else self.mode or other.mode
        return Rules(mode, list(dict.fromkeys(self.ask + other.ask)), list(dict.fromkeys(self.deny + other.deny)))


@dataclass(frozen=True, slots=True)
class Order:
    job: Job
    rules: Rules
    address: str
    """The server, as the client calls it."""
    task_queue: str


class OrderedHost(Host):
    """A worker's host, as one order sees it."""

    def __init__(self, host: Host, order: Order) -> None:
        self._host, self._order = host, order

    async def agent(self, choice: Choice) -> Agent:
        agent, rules = await self._host.agent(choice), self._order.rules
        if rules == Rules():
            return agent
        own = agent._toolbox.permissions
        if rules.mode and tighter(rules.mode, own.mode) != read_mode(rules.mode):
            raise ConfigError(
                f"The worker runs this agent in {own.mode} mode, and a client cannot loosen that. "
                f"Leave the mode out, or start the workers with --mode {rules.mode}."
            )
        restricted = copy.copy(agent)
        restricted._toolbox = agent._toolbox.under(Permissions(rules.mode, (), rules.ask, rules.deny).under(own))
        return restricted

    async def command_for(self, choice: Choice) -> dict[str, Any]:
        order, command = self._order, await self._host.command_for(choice)
        flags = dict(command["flags"])
        for name, added in asdict(order.rules).items():
            if added:
                flags[name] = added if name == "mode" else list(dict.fromkeys([*flags.get(name, ()), *added]))
        where = {"address": order.address, "task_queue": order.task_queue}
        return command | {"flags": flags, "cluster": where | asdict(order.rules)}
