"""What a server or a worker offers: the operator's agents, models and tools, chosen by name and nothing more."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ferrule.agents.agent import Agent
from ferrule.catalog.models import choose_model, key_source, known_providers
from ferrule.catalog.selection import OfferSelection
from ferrule.catalog.settings import Settings
from ferrule.errors import ConfigError
from ferrule.models import Model
from ferrule.models.providers import Provider, provider_of
from ferrule.runtime.toolbox import Toolbox
from ferrule.support.threads import in_thread

DEFAULT_AGENT = "ferrule"
_MOST_MODELS_KEPT = 64


class NotOffered(ConfigError):
    """A caller named an agent, a model or a tool that the operator does not offer."""


@dataclass(frozen=True, slots=True)
class Choice:
    """What a caller may choose. Empty means the operator's."""

    agent: str = ""
    model: str = ""
    tools: tuple[str, ...] | None = None
    """Some of the agent's own."""

    @classmethod
    def read(cls, kept: Mapping[str, Any]) -> Choice:
        return cls(kept["agent"], kept["model"], None if kept["tools"] is None else tuple(kept["tools"]))

    def as_json(self) -> dict[str, Any]:
        return {"agent": self.agent, "model": self.model, "tools": None if self.tools is None else list(self.tools)}


class Listed(NamedTuple):
    description: str
    build: Callable[[], Agent]
    """May block. It is called at the agent's first use."""


class Host:
    """`base_url` is the server of the default agent's model, if the operator named one."""

    def __init__(
        self, settings: Settings, default: Agent, others: Mapping[str, Listed], base_url: str | None = None
    ) -> None:
        self.settings, self.default, self._base_url = settings, default, base_url
        self.listed = {DEFAULT_AGENT: Listed(default.description, lambda: default), **others}
        self.command: dict[str, Any] = {"folder": str(Path.cwd()), "flags": {}}
        """The command that made it, as a session keeps one."""
        self._agents: dict[str, Agent] = {}
        self._models: dict[str, Model] = {}

    async def agent(self, choice: Choice) -> Agent:
        """It serves many runs at once. Only the host closes it."""
        name = choice.agent or DEFAULT_AGENT
        if name not in self.listed:
            raise NotOffered(f"There is no agent {name!r}. Use one of: {', '.join(self.listed)}.")
        agent = self._agents.get(name) or self._agents.setdefault(name, await in_thread(self.listed[name].build))
        if not choice.model and choice.tools is None:
            return agent
        variant = copy.copy(agent)
        if choice.model:
            variant.model, variant._has_own_model = await self.model(choice.model), True
        if choice.tools is not None:
            if unknown := set(choice.tools).difference(tool.name for tool in await agent.list_tools()):
                raise NotOffered(f"The agent {name} has no tool {min(unknown)!r}. Choose among its own.")
            return narrowed(variant, choice.tools)
        return variant

    async def command_for(self, choice: Choice) -> dict[str, Any]:
        """The command with which `ferrule sessions resume` builds the same agent."""
        agent, flags = await self.agent(Choice(choice.agent)), dict(self.command["flags"])
        if agent is not self.default:
            flags |= {"agent": choice.agent, "tools": None, "team": None, "instructions": None}
        if choice.model and choice.model != self.default.model.name:
            flags |= {"model": choice.model} | ({} if self._url_of(choice.model) else {"base_url": None})
        elif not choice.model and agent.model is not self.default.model:
            flags |= {"model": None, "base_url": None}
        flags["only_tools"] = choice.as_json()["tools"]
        return self.command | {"flags": {name: value for name, value in flags.items() if value is not None}}

    def own_models(self) -> Sequence[Model]:
        """Those that the operator named. Any model of `providers()` may be chosen too."""
        model = self.default.model
        return [model, *getattr(model, "models", ())]

    def providers(self) -> list[str]:
        """Those that the operator set up. A default address does not count, or callers could reach local ports."""
        in_use = {provider_of(model.name, self.settings.providers) for model in self.own_models()}
        return [
            name
            for name, known in known_providers(self.settings).items()
            if isinstance(known, Provider)
            and (
                name in in_use
                or name in self.settings.providers
                or key_source(known)
                or os.environ.get(known.url_variable, "").strip()
            )
        ]

    async def model(self, name: str) -> Model:
        """`provider:model`. It never names a file, a download or a URL."""
        if known := self._models.get(name) or next((one for one in self.own_models() if one.name == name), None):
            return known
        provider, offered = provider_of(name, self.settings.providers), self.providers()
        if provider not in offered or not name.partition(":")[2].strip() or _is_several(name):
            ways = [*dict.fromkeys(one.name for one in self.own_models()), *(f"{one}:MODEL" for one in offered)]
            raise NotOffered(f"The model {name[:200]!r} is not offered here. Use one of: {', '.join(ways)}.")
        model = await in_thread(lambda: choose_model(self.settings, name, self._url_of(name), None, None))
        if len(self._models) >= _MOST_MODELS_KEPT:
            del self._models[next(iter(self._models))]  # a model on a server holds nothing to close
        return self._models.setdefault(name, model)

    async def aclose(self) -> None:
        for agent in {self.default, *self._agents.values()}:
            await agent.aclose()

    def _url_of(self, model: str) -> str | None:
        provider, own = (provider_of(name, self.settings.providers) for name in (model, self.default.model.name))
        return self._base_url if provider == own else None


def narrowed(agent: Agent, tools: Sequence[str]) -> Agent:
    """With only these of its tools. Close the agent itself, not this."""
    variant = copy.copy(agent)
    variant._toolbox = Toolbox([OfferSelection(agent._toolbox, tools)], agent._toolbox.permissions, {})
    return variant


def _is_several(name: str) -> bool:
    return not name.isprintable() or "," in name or "，" in name
