"""`ferrule mcp`."""

from __future__ import annotations

import hashlib
import os
import sys
from argparse import Namespace
from functools import cached_property
from pathlib import Path
from typing import TextIO

import ferrule.support.threads as threads
from ferrule.agents.agent import Agent
from ferrule.cli.assembly import build_agent
from ferrule.cli.hosted import with_all_default_tools
from ferrule.cli.setup import Setup
from ferrule.cli.terminal import Terminal
from ferrule.models import Model
from ferrule.server.mcp import serve_stdio
from ferrule.server.mcp_tools import stand_in
from ferrule.sources.specs import MCP_PARENTS
from ferrule.support.home import home


def mcp(options: Namespace, terminal: Terminal) -> int:
    if os.isatty(0):
        terminal.note("Waiting for an MCP client on standard input. Put this command in the client's settings.")
    requests = _take_stdin()
    terminal.watched = False  # the keyboard is the client's, so nothing is asked there
    if _started_itself():
        terminal.note("This server was started by a copy of itself, so it offers no tool.")
        options.agent, agent = None, Agent()
    else:
        agent = _agent(Setup(options, terminal).show_notices(), options, terminal)

    async def serve() -> None:
        async with agent:
            await serve_stdio(stand_in(agent, as_one_tool=bool(options.agent)), requests, terminal.out)

    threads.wait_for(serve())
    return 0


def _take_stdin() -> TextIO:
    """Before any plugin loads. Plugins and their child processes then find standard input empty."""
    requests = os.fdopen(os.dup(0), encoding="utf-8-sig", errors="replace", closefd=False)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return requests


def _started_itself() -> bool:
    """Each `ferrule mcp` adds its mark to a variable that the servers which it starts inherit."""
    mark = hashlib.sha256(ascii([sys.argv[1:], home(), Path.cwd()]).encode()).hexdigest()[:12]
    parents = os.environ.get(MCP_PARENTS, "").split()
    os.environ[MCP_PARENTS] = " ".join([*parents, mark])
    return mark in parents


def _agent(setup: Setup, options: Namespace, terminal: Terminal) -> Agent:
    if options.agent or options.team or options.model:
        agent = build_agent(setup, options, terminal, None, prepares=False)
        return with_all_default_tools(setup, options, agent) or agent

    class ToolsOnly(Agent):
        @cached_property
        def model(self) -> Model:
            """Only a tool that asks a model gets this far."""
            return setup.model()

    return ToolsOnly(
        tools=setup.named_tools() or setup.default_tools(guided=False),
        limits=setup.limits,
        settings=setup.model_settings(),
        use_when=setup.use_when(),
        **setup.permissions(),
    )
