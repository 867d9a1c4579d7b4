"""The host that a command's settings and flags describe."""

from __future__ import annotations

from argparse import Namespace
from functools import partial

from ferrule.agent import Agent
from ferrule.agent_files.definition import AgentFile
from ferrule.agent_files.shelf import SHIPPED
from ferrule.calls.approvals import Approver
from ferrule.cli.assembly import agent_from_file, build_agent
from ferrule.cli.setup import Setup
from ferrule.cli.terminal import Terminal
from ferrule.hosting import DEFAULT_AGENT, Host, Listed


def build_host(setup: Setup, options: Namespace, terminal: Terminal, approve: Approver | None) -> Host:
    """With `-a`, it has that agent alone. With `-t`, it lacks the shipped agents, whose tools were not named."""
    default = build_agent(setup, options, terminal, approve)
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
