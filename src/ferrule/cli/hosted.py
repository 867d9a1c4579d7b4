"""The host that a command's settings and flags describe."""

from __future__ import annotations

import copy
from argparse import Namespace
from functools import partial

from ferrule.agents.agent import Agent
from ferrule.agents.files.definition import AgentFile
from ferrule.agents.files.shelf import SHIPPED
from ferrule.agents.hosting import DEFAULT_AGENT, Host, Listed
from ferrule.cli.assembly import agent_from_file, build_agent, chosen_model
from ferrule.cli.setup import Setup
from ferrule.cli.terminal import Terminal
from ferrule.runtime.calls.approvals import Approver
from ferrule.runtime.team import Team
from ferrule.runtime.toolbox import Toolbox

_WHY_IT_WAITS = (
    "Nothing is served until the embedded model is ready, and the first time its weights may have to be downloaded. "
    "To start at once, name a model on a server, as in -m ollama:MODEL, or set a provider's API key."
)


def build_host(setup: Setup, options: Namespace, terminal: Terminal, approve: Approver | None) -> Host:
    """With `-a`, it has that agent alone. With `-t`, it lacks the shipped agents, whose tools were not named."""
    model = chosen_model(setup, options)
    if model.name.startswith("local:"):
        terminal.note(_WHY_IT_WAITS)
    default = build_agent(setup, options, terminal, approve, model)
    if not options.model:
        terminal.note(f"Model: {model.name}")
    if options.agent:
        alone = {default.name: Listed(default.description, lambda: default)}
        return Host(setup.settings, default, alone, options.base_url)
    own_tools_only = Namespace(**vars(options) | {"tools": [], "team": []})

    def build(file: AgentFile) -> Agent:
        model = None if file.model else default.model
        return agent_from_file(setup, own_tools_only, file, model=model, approve=approve)

    others = {
        name: Listed(file.description, partial(build, file))
        for name, file in setup.shelf.agents.items()
        if isinstance(file, AgentFile)
        and name != DEFAULT_AGENT
        and not (options.tools and file.path.is_relative_to(SHIPPED))
    }
    return Host(setup.settings, default, others, options.base_url)


def with_all_default_tools(setup: Setup, options: Namespace, agent: Agent) -> Agent | None:
    """For MCP clients, which bring their own model. None unless a guided model narrowed the agent's default tools."""
    if options.agent or options.tools or not agent.model.is_guided(agent.settings):
        return None
    widened, toolbox = copy.copy(agent), agent._toolbox
    team = [one for one in toolbox.toolsets if isinstance(one, Team)]
    widened._toolbox = Toolbox([*setup.default_tools(guided=False), *team], toolbox.permissions, toolbox._use_when)
    return widened
