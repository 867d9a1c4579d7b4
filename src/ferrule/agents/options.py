"""Check the keywords of an `Agent`, and lay those of one run over them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from ferrule.agents.holdings import Holdings, ModelEntry
from ferrule.catalog.groups import with_groups
from ferrule.catalog.tools import ToolEntry, require_list
from ferrule.errors import ConfigError
from ferrule.limits import Limits
from ferrule.messages import File
from ferrule.models import ModelSettings
from ferrule.runtime.calls.approvals import Approver
from ferrule.runtime.calls.elicitation import Elicitor
from ferrule.runtime.config import AgentConfig, Instructions
from ferrule.runtime.hooks import AfterCall, BeforeCall, Hooks
from ferrule.runtime.team import AgentLike, AgentTool, Member, Team
from ferrule.sessions import Session
from ferrule.support.home import expand_user
from ferrule.tools import Toolset
from ferrule.tools.definition import Hints

if TYPE_CHECKING:
    from ferrule.runtime.output import Output


class Overrides(TypedDict, total=False):
    """What one run may change. None leaves it as the agent has it."""

    model: ModelEntry | None
    instructions: Instructions | Sequence[Instructions] | None
    """Added to the agent's."""
    tools: Iterable[ToolEntry | AgentLike] | None
    """Joined to the agent's."""
    settings: ModelSettings | None
    """Laid over the agent's, as are `limits`."""
    limits: Limits | None
    workspace: str | os.PathLike[str] | None
    approve: Approver | None
    elicit: Elicitor | None


class ResumeOptions(Overrides, total=False):
    deps: Any


class RunOptions(ResumeOptions, total=False):
    session: Session | None
    attachments: Iterable[File | str | os.PathLike[str]]


class Changes(Overrides, total=False):
    """The keywords of `Agent`, for `Agent.replace`."""

    name: str
    description: str
    team: Iterable[AgentLike | Member]
    tool_search: int | None
    use_when: Mapping[str, Hints] | None
    max_steps: int | None
    mode: str | None
    allow: Iterable[str]
    ask: Iterable[str]
    deny: Iterable[str]
    hooks: Iterable[Hooks]
    before_call: BeforeCall | None
    after_call: AfterCall | None


_OVERRIDES = {*Overrides.__annotations__, "output"}


def overridden(config: AgentConfig, holdings: Holdings, overrides: Mapping[str, Any]) -> AgentConfig:
    refuse_unknown(overrides, _OVERRIDES, "A run")
    if not (given := {name: value for name, value in overrides.items() if value is not None}):
        return config
    if model := given.pop("model", None):
        given["model"] = holdings.model(model)
    if isinstance(more := given.pop("instructions", ""), str) and not config.late_instructions:
        given["instructions"] = "\n\n".join(filter(None, (config.instructions, more)))
    else:
        given["late_instructions"] = config.late_instructions + read_instructions(more)
    if "tools" in given:
        toolsets, groups = read_tools(given.pop("tools"), holdings), holdings.resolver.groups
        given["toolbox"] = config.toolbox.joined(
            toolsets, with_groups(config.rules, groups) if groups else config.rules
        )
    for name, kind in (("settings", ModelSettings), ("limits", Limits)):
        if name in given:
            if not isinstance(given[name], kind):
                raise ConfigError(f"{name} must be a {kind.__name__}, not {type(given[name]).__name__}.")
            given[name] = given[name].over(getattr(config, name))
    if "output" in given:
        given["output"] = read_output(given["output"])
    if "workspace" in given:
        if given["workspace"] == "":  # as a failed look-up gives; it would mean the application's own folder
            raise ConfigError("workspace is empty. Give a folder, or None for the agent's.")
        given["workspace"] = read_folder(given["workspace"])
    return config.replace(**given)


def read_tools(entries: Iterable[ToolEntry | AgentLike], holdings: Holdings) -> list[Toolset]:
    require_list(entries)
    return holdings.toolsets(AgentTool(Member.of(one)) if isinstance(one, AgentLike) else one for one in entries)


def read_team(entries: Iterable[AgentLike | Member]) -> list[Toolset]:
    members = [Member.of(entry) if isinstance(entry, AgentLike) else entry for entry in entries]
    if not all(isinstance(member, Member) for member in members):
        raise ConfigError("team must be a list of agents. For one in a file, give load_agent(NAME).")
    return [Team(members)] if members else []


def read_output(kind: object) -> Output | None:
    if kind is None:
        return None
    from ferrule.runtime.output import output_for

    return output_for(kind)


def read_folder(given: str | os.PathLike[str] | None) -> Path | None:
    return None if given is None else expand_user(given).resolve()


def read_instructions(given: Any) -> tuple[Instructions, ...]:
    each = tuple(filter(None, given if isinstance(given, list | tuple) else [given]))
    if wrong := [one for one in each if not (isinstance(one, str) or callable(one))]:
        raise ConfigError(f"instructions must be text or a function of the context, not {type(wrong[0]).__name__}.")
    return each


def read_hooks(given: object) -> tuple[Hooks, ...]:
    each = tuple(given) if isinstance(given, Iterable) else (None,)
    if not all(isinstance(one, Hooks) for one in each):
        raise ConfigError("hooks must be a list of Hooks, as in hooks=[Hooks(around_call=timed)].")
    return each


def refuse_unknown(given: Mapping[str, Any], known: set[str], taker: str) -> None:
    if unknown := given.keys() - known:
        raise TypeError(f"{taker} takes no {min(unknown)}=. It can change: {', '.join(sorted(known))}.")
