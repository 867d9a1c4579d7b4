"""The agent that a command's settings, agent file and flags describe."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ferrule.support.threads as threads
from ferrule.agents.agent import Agent
from ferrule.agents.briefing import briefed
from ferrule.cli.setup import Setup
from ferrule.cli.terminal import Terminal
from ferrule.models import Model
from ferrule.runtime.calls.approvals import Approver
from ferrule.runtime.rules import Permissions
from ferrule.sessions import Session
from ferrule.support.home import expand_user

if TYPE_CHECKING:
    from ferrule.agents.files.building import Builder
    from ferrule.agents.files.definition import AgentFile


def build_agent(
    setup: Setup,
    options: Namespace,
    terminal: Terminal,
    approve: Approver | None,
    model: Model | None = None,
    *,
    prepares: bool = True,
) -> Agent:
    """Blocks while the model gets ready. `model` replaces the one that the flags, the file and the settings choose."""
    announces = not (model or options.model)
    file = setup.shelf.agent(options.agent) if options.agent else None
    model, settings, permissions = model or chosen_model(setup, options), setup.model_settings(), setup.permissions()
    Permissions(**permissions)  # a wrong mode, like a wrong tool, should not wait for a download
    output = _schema(path) if (path := getattr(options, "schema", None)) else None
    common: dict[str, Any] = {"output": output, "use_when": setup.use_when(), "approve": approve}

    def prepare() -> None:
        if prepares:
            threads.wait_for(model.prepare())
        if announces:
            terminal.note(f"Model: {model.name}")

    if file:
        settings = replace(settings, **_unless_flagged(file.model_settings, vars(options)))
        given = {"model": model, "settings": settings, "instructions": options.instructions}
        agent = agent_from_file(setup, options, file, **given, **common)
        prepare()
        return agent
    tools, team = setup.named_tools(), _builder(setup).team(options.team) if options.team else []
    prepare()
    agent = Agent(
        model,
        instructions=options.instructions or setup.settings.instructions,
        tools=tools or setup.default_tools(guided=model.is_guided(settings)),
        team=team,
        tool_search=setup.settings.tool_search or None,
        limits=setup.limits,
        settings=settings,
        **common,
        **permissions,
    )
    return _with_briefing(agent)


def chosen_model(setup: Setup, options: Namespace) -> Model:
    if options.agent and not options.model:
        return _builder(setup).model(setup.shelf.agent(options.agent), options.base_url) or setup.model()
    return setup.model()


def agent_from_file(setup: Setup, options: Namespace, file: AgentFile, **more: Any) -> Agent:
    flagged = {"max_steps": getattr(options, "max_steps", None), **dict(options.limit)}
    given = {name: getattr(options, name) for name in ("mode", "allow", "ask", "deny", "team")}
    limits = replace(setup.limits, **_unless_flagged(file.limits, flagged))
    named = list(options.tools)
    if setup.means_skills(named):  # they join the file's skills in one toolset
        named = [one for one in named if one != "skill"]
        file = replace(file, skills=(*file.skills, *(one.literal("*") for one in file.skills[:1])))
    return _builder(setup).lead(file, given | more | {"tools": setup.named_tools(named), "limits": limits})


def keep_agent(session: Session, options: Namespace) -> None:
    """A conversation goes on with its agent and its team, unless the flags name another agent."""
    if options.agent or not (command := session._notes.get("command")):
        return

    def anchored(name: str) -> str:
        is_path = Path(name).name != name or name.lower().endswith(".md")
        return str(Path(command["folder"], expand_user(name))) if is_path else name

    if agent := command["flags"].get("agent"):
        options.agent = anchored(agent)
    options.team = options.team or [anchored(name) for name in command["flags"].get("team", ())]


def _builder(setup: Setup) -> Builder:
    from ferrule.agents.files.building import Builder

    return Builder(setup.settings, setup.shelf, setup.library, setup.limits, setup.confirm_download, _with_briefing)


def _with_briefing(agent: Agent) -> Agent:
    agent._brief = briefed
    return agent


def _unless_flagged(values: Any, flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if flags.get(name) is None}


def _schema(path: str) -> Any:
    from ferrule.runtime.output import read_schema

    return read_schema(path)
