"""What a server or a worker offers: the operator's agents, models and tools, chosen by name and nothing more."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ferrule.agents.agent import Agent
from ferrule.agents.building import Builder
from ferrule.agents.choice import Choice
from ferrule.agents.files.definition import AgentFile
from ferrule.agents.files.shelf import SHIPPED
from ferrule.agents.spec import RunSpec
from ferrule.catalog.groups import with_groups
from ferrule.catalog.models import choose_model, key_source, known_providers
from ferrule.catalog.selection import OfferSelection
from ferrule.catalog.settings import Settings
from ferrule.errors import ConfigError
from ferrule.models import Model
from ferrule.models.providers import Provider, provider_of
from ferrule.runtime.config import AgentConfig
from ferrule.runtime.rules import NO_RULES
from ferrule.runtime.toolbox import Toolbox
from ferrule.support.threads import in_thread

DEFAULT_AGENT = "ferrule"
_MOST_MODELS_KEPT = 64


class NotOffered(ConfigError):
    """A caller named an agent, a model or a tool that the operator does not offer."""


class Listed(NamedTuple):
    description: str
    build: Callable[[], Agent]
    """May block. It is called at the agent's first use."""


class Host:
    """`spec` is what the operator asked for, from which `default` was built."""

    def __init__(
        self, settings: Settings, default: Agent, others: Mapping[str, Listed], spec: RunSpec | None = None
    ) -> None:
        self.settings, self.default, self.spec = settings, default, spec or RunSpec()
        self.listed = {DEFAULT_AGENT: Listed(default.description, lambda: default), **others}
        self._agents: dict[str, Agent] = {}
        self._models: dict[str, Model] = {}
        self._tool_names: dict[Agent, set[str]] = {}
        """All that each agent has had, so that a chosen tool which breaks later costs only itself."""

    @classmethod
    def of(cls, builder: Builder, spec: RunSpec, default: Agent) -> Host:
        """A spec that names an agent offers that one alone. One that names tools leaves out the shipped agents."""
        if spec.agent:
            return cls(builder.settings, default, {default.name: Listed(default.description, lambda: default)}, spec)
        for_all = RunSpec(rules=spec.rules, limits=spec.limits)

        def build(file: AgentFile) -> Agent:
            return builder.agent(for_all, file, model=None if file.model else default.model)

        others = {
            name: Listed(file.description, partial(build, file))
            for name, file in builder.shelf.agents.items()
            if isinstance(file, AgentFile)
            and name != DEFAULT_AGENT
            and not (spec.tools and file.path.is_relative_to(SHIPPED))  # their tools were not named
        }
        return cls(builder.settings, default, others, spec)

    async def config(self, choice: Choice) -> AgentConfig:
        """The chosen agent's, with the rest of the choice laid over it. Raises if any of that is not offered."""
        agent = await self._agent(choice.agent)
        config = agent.as_config()
        if choice.model:
            config = config.replace(model=await self.model(choice.model))
        if choice.tools is not None:
            known = self._tool_names.setdefault(agent, set())
            known.update(tool.name for tool in await agent.list_tools())
            if unknown := set(choice.tools) - known:
                name = choice.agent or DEFAULT_AGENT
                raise NotOffered(f"The agent {name} has no tool {min(unknown)!r}. Choose among its own.")
            config = with_only(config, choice.tools)
        if choice.rules != NO_RULES:
            if choice.rules.is_looser_than(config.rules):
                raise ConfigError(
                    f"The worker runs this agent in {config.rules.mode_in_force} mode, and a client cannot loosen "
                    f"that. Leave the mode out, or start the workers with --mode {choice.rules.mode}."
                )
            rules = config.rules.restricted_by(with_groups(choice.rules, self.settings.toolsets))
            config = config.replace(toolbox=config.toolbox.with_rules(rules))
        if choice.instructions or choice.settings or choice.output:
            config = config.replace(
                instructions="\n\n".join(filter(None, (config.instructions, choice.instructions))),
                settings=replace(config.settings, **choice.settings),
                output=choice.output or config.output,
            )
        return config

    async def spec_for(self, choice: Choice) -> RunSpec:
        """The spec with which `ferrule sessions resume` builds the same agent."""
        agent, spec = await self._agent(choice.agent), self.spec
        if agent is not self.default:
            spec = replace(spec, agent=choice.agent, tools=(), team=(), instructions="")
        if choice.model and choice.model != self.default.model.name:
            spec = replace(spec, model=choice.model, base_url=self._url_of(choice.model) or "")
        elif not choice.model and agent.model is not self.default.model:
            spec = replace(spec, model="", base_url="")
        return replace(spec, rules=choice.rules.over(spec.rules), only_tools=choice.tools, choice=choice)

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

    async def _agent(self, name: str) -> Agent:
        if (name := name or DEFAULT_AGENT) not in self.listed:
            raise NotOffered(f"There is no agent {name!r}. Use one of: {', '.join(self.listed)}.")
        return self._agents.get(name) or self._agents.setdefault(name, await in_thread(self.listed[name].build))

    def _url_of(self, model: str) -> str | None:
        provider, own = (provider_of(name, self.settings.providers) for name in (model, self.default.model.name))
        return (self.spec.base_url or None) if provider == own else None


def with_only(config: AgentConfig, tools: Sequence[str]) -> AgentConfig:
    """With only these of its tools."""
    return config.replace(toolbox=Toolbox([OfferSelection(config.toolbox, tools)], config.rules, {}))


def _is_several(name: str) -> bool:
    return not name.isprintable() or "," in name or "，" in name
