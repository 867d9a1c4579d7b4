"""Turn a `RunSpec` into an `Agent`. The command line, the server, the workers and `load_agent` all build theirs here.

What the user asks for wins over the agent's file, which wins over the settings. A file's rules can only restrict.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ferrule.support.threads as threads
from ferrule.agents.agent import NO_PROGRAM, Agent, Program
from ferrule.agents.files.definition import AgentFile
from ferrule.agents.files.lookup import FileLookup
from ferrule.agents.files.shelf import Shelf, with_shipped
from ferrule.agents.spec import RunSpec
from ferrule.catalog.groups import with_groups
from ferrule.catalog.idle_rules import IdleRules
from ferrule.catalog.library import Library
from ferrule.catalog.models import choose_model, claude_model, is_claude_alias
from ferrule.catalog.settings import Settings, load_settings
from ferrule.catalog.tools import Resolver
from ferrule.errors import ConfigError
from ferrule.limits import Limits
from ferrule.models import Model, ModelSettings
from ferrule.runtime.config import AgentConfig
from ferrule.runtime.rules import Rules
from ferrule.runtime.team import Member, Team
from ferrule.runtime.toolbox import list_each, outage_text
from ferrule.support.home import expand_user, home
from ferrule.support.text import decode
from ferrule.tools import Toolset
from ferrule.tools.toolset import Group, Unavailable


class Builder:
    """All the agents that it builds share its toolsets and servers."""

    def __init__(self, settings: Settings, limits: Limits, program: Program = NO_PROGRAM) -> None:
        self.settings, self.limits, self._program = with_shipped(settings), limits, program
        self.shelf, self.library = Shelf(self.settings), Library(self.settings, limits, self._program.open_url)
        self.resolver = Resolver(settings.workspace, limits, self.library)

    def agent(
        self, spec: RunSpec, file: AgentFile | None = None, *, prepare: Callable[[], object] | None = None, **given: Any
    ) -> Agent:
        """`given` are keywords of `Agent`: `tools` and `team` add to the spec's, and the others replace it.

        `prepare` is called as late as can be, so that a mistake in the spec need not wait for a model's download.
        """
        file = file or (self.shelf.agent(spec.agent) if spec.agent else None)
        settings, named = self.model_settings(spec, file), spec.tools
        if spec.schema:
            from ferrule.runtime.output import read_schema

            given["output"] = read_schema(spec.schema)
        if file and self._means_skills(named):  # they join the file's skills in one toolset
            named = tuple(one for one in named if one != "skill")
            file = replace(file, has_skills=True, skills=(*file.skills, *(one.literal("*") for one in file.skills[:1])))
        lookup = FileLookup(self.settings, self.shelf, self.library, self.resolver)
        model = given.pop("model", None) or (file and self._model_in(file, in_use=spec.model))
        in_use = model if isinstance(model, str) else getattr(model, "name", spec.model)
        team = self._team(lookup, file, [*spec.team, *_as_list(given.pop("team", ()))], in_use)
        extra = _as_list(given.pop("tools", ()))
        tools = [
            *(lookup.toolsets(file, has_team=bool(team)) if file else ()),
            *self.resolver.toolsets(one for one in extra if not isinstance(one, Agent)),
            *self.named_tools(named),
            *(one for one in extra if isinstance(one, Agent)),
        ]
        if prepare:
            prepare()
        if not (file or tools):
            tools = [*self.default_tools(guided=bool(model and model.is_guided(settings)))]
        file = file or AgentFile(
            name="agent", path=Path(), instructions="" if spec.instructions else self.settings.instructions
        )
        given = {"model": model, "settings": settings, "tools": tools, "team": team} | given
        return self._assemble(spec, file, self.rules(spec).restricted_by(lookup.rules(file)), **given)

    def model(self, spec: RunSpec) -> Model:
        """Nothing is contacted or downloaded yet."""
        if spec.agent and not spec.model and (own := self._model_in(self.shelf.agent(spec.agent), spec.base_url)):
            return own
        return choose_model(self.settings, spec.model, spec.base_url or None, None, self._program.confirm_download)

    def rules(self, spec: RunSpec) -> Rules:
        return spec.rules.over(self.settings.rules)

    def model_settings(self, spec: RunSpec, file: AgentFile | None = None) -> ModelSettings:
        given = dict(spec.settings)
        if (name := given.get("prompt_template")) is not None:
            given["prompt_template"] = self.settings.prompt_templates.get(name) or _read_template(name)
        return ModelSettings(**{**self.settings.model_settings, **(file.model_settings if file else {}), **given})

    def named_tools(self, entries: Iterable[str]) -> list[Toolset]:
        """Blocks while each is listed, and raises if one has no tool."""
        if toolsets := self.toolsets(entries):
            threads.wait_for(_require_tools(toolsets))
        return toolsets

    def toolsets(self, entries: Iterable[str]) -> list[Toolset]:
        """As the resolver's, and `skill` stands for the user's skills."""
        entries = tuple(entries)
        if not self._means_skills(entries):
            return self.resolver.toolsets(entries)
        if not (skills := self.shelf.own_skill_tools()):
            raise ConfigError(f"There is no skill. Save one as {home() / 'skills' / 'NAME' / 'SKILL.md'}.")
        return [*self.resolver.toolsets(one for one in entries if one != "skill"), *skills]

    def default_tools(self, *, guided: bool) -> list[Toolset]:
        """What a run has if no tool is named. Blocks while the user's files load."""
        if guided and self._program.note and (self.library.remote or self.settings.tools):
            self._program.note("A guided model gets only your own tools and calculate. Name others with -t.")
        return [*self.library.by_default(guided=guided), *(() if guided else self.shelf.own_skill_tools())]

    def with_all_default_tools(self, spec: RunSpec, config: AgentConfig) -> AgentConfig | None:
        """For MCP clients, which bring their own model. None unless a guided model narrowed the default tools."""
        if spec.agent or spec.tools or not (config.model and config.model.is_guided(config.settings)):
            return None
        team = [one for one in config.toolbox.toolsets if isinstance(one, Team)]
        return config.replace(toolbox=config.toolbox.with_toolsets([*self.default_tools(guided=False), *team]))

    def _team(
        self, lookup: FileLookup, lead: AgentFile | None, entries: list[Any], in_use: str | None
    ) -> list[Member | Agent]:
        """`entries` are names, paths and agents that the user adds to the members in the lead's file."""
        named = lookup.agents_named((one for one in entries if isinstance(one, str | Path)), but=lead)
        first: dict[str, AgentFile] = {}
        for file in [*named, *(lookup.members(lead) if lead else ())]:
            first.setdefault(file.name, file)
        members = [
            Member(one.name, one.description, partial(self._member, lookup, one, in_use)) for one in first.values()
        ]
        return [*members, *(one for one in entries if not isinstance(one, str | Path))]

    def _member(self, lookup: FileLookup, file: AgentFile, in_use: str | None) -> Agent:
        """With no model or model settings of its own, it gets its lead's. Its lead's rules apply when it runs."""
        spec, team = RunSpec(), self._team(lookup, file, [], in_use)
        model = self._model_in(file, in_use=in_use)
        settings = self.model_settings(spec, file) if model or file.model_settings else None
        tools = lookup.toolsets(file, has_team=bool(team))
        given = {"model": model, "settings": settings, "tools": tools, "team": team}
        return self._assemble(spec, file, lookup.rules(file), **given)

    def _assemble(self, spec: RunSpec, file: AgentFile, rules: Rules, **given: Any) -> Agent:
        use_when = {name: list(hints) for name, hints in self.settings.use_when.items()}
        for name, hint in spec.use_when:
            use_when.setdefault(name, []).append(hint)
        keywords: dict[str, Any] = {
            "name": file.name,
            "description": file.description,
            "instructions": "\n\n".join(filter(None, [file.instructions, spec.instructions])),
            "limits": replace(self.limits, **{**file.limits, **spec.limits}),
            "tool_search": (self.settings.tool_search if file.tool_search is None else file.tool_search) or None,
            "use_when": use_when,
        }
        agent = Agent(**keywords | with_groups(rules, self.library.groups).stated() | given)
        idle = IdleRules(rules, self.library.groups, self.library, self.shelf.tool_files)
        agent.as_config().toolbox.check = idle.warn
        agent.program = self._program
        return agent

    def _model_in(self, file: AgentFile, base_url: str = "", in_use: str | None = None) -> Model | None:
        """`in_use` names the model that the agent would have without one of its own."""
        name = file.model or ""
        is_claudes_id = name.startswith("claude-") and not (base_url or name in self.settings.endpoints)
        if ":" not in name and (file.is_foreign or is_claudes_id or is_claude_alias(name)):
            name = "" if base_url else claude_model(self.settings, name, in_use)
        if not name:
            return None
        try:
            return choose_model(self.settings, name, base_url or None, None, self._program.confirm_download)
        except ConfigError as error:
            raise ConfigError(f"{file.path}, model: {error}") from None

    def _means_skills(self, entries: tuple[str, ...]) -> bool:
        return "skill" in entries and "skill" not in self.settings.toolsets


def load_agent(name_or_path: str | os.PathLike[str], **options: Any) -> Agent:
    """Load an agent from its Markdown file, and apply the user's settings to it.

    Args:
        name_or_path: A name that `ferrule agents` lists, or the path of an agent file.
        **options: Any keyword of `Agent`. `tools`, `team`, `instructions`, `allow`, `ask` and `deny` add to what the
            file says, and the stricter `mode` applies. The others replace the file's value. `team` also accepts the
            names of agents.
    """
    given = {name: value for name, value in options.items() if value is not None}
    settings = load_settings(expand_user(given["workspace"]) if given.get("workspace") else None)
    builder = Builder(settings, given.get("limits") or Limits(**settings.limits))
    rules = Rules.read(**{name: given.pop(name) for name in ("mode", "allow", "ask", "deny") if name in given})
    more = given.pop("instructions", "")
    spec = RunSpec(instructions=more if isinstance(more, str) else "", rules=rules)
    agent = builder.agent(spec, builder.shelf.agent(name_or_path), **given)
    if not isinstance(more, str):
        agent.instructions = [*_as_list(agent.instructions), *_as_list(more)]
    return agent


async def _require_tools(toolsets: list[Toolset]) -> None:
    each = await asyncio.gather(*(list_each([toolset]) for toolset in toolsets))
    for toolset, listings in zip(toolsets, each, strict=True):
        if not any(tools for _, tools, _ in listings):
            await Group(toolsets).aclose()
            reasons = [_why_not(one) for _, _, problems in listings for one in problems]
            source = listings[0][0].source if listings else ""
            raise ConfigError("\n".join(reasons) or f"{source or toolset.name} offers no tool. Remove its -t.")


def _why_not(problem: Unavailable) -> str:
    is_unknown = problem.reason.startswith("There is no tool named")
    return problem.reason if is_unknown else outage_text(problem)


def _read_template(path: str) -> str:
    try:
        text = decode(expand_user(path).read_bytes())
    except OSError as error:
        raise ConfigError(f"Cannot read the prompt template {path}: {error.strerror}.") from None
    if text is None:
        raise ConfigError(f"{path} is binary, not text. Save it as UTF-8.")
    if not text.strip():
        raise ConfigError(f"The prompt template {path} is empty.")
    return text.replace("\r\n", "\n")


def _as_list(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
