"""`ferrule mcp`."""

from __future__ import annotations

import hashlib
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import TextIO

import ferrule.support.threads as threads
from ferrule.agents.agent import Agent
from ferrule.agents.spec import RunSpec
from ferrule.cli.setup import build_agent, set_up, spec_of
from ferrule.cli.terminal import Terminal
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
        spec, agent = RunSpec(), Agent()
    else:
        agent = _agent(spec := spec_of(options), terminal)

    async def serve() -> None:
        async with agent:
            await serve_stdio(stand_in(agent.as_config(), agent if spec.agent else None), requests, terminal.out)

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


def _agent(spec: RunSpec, terminal: Terminal) -> Agent:
    """The client brings its own model, so it gets all the default tools, whichever model ours is."""
    builder = set_up(spec, terminal)
    tools = [] if spec.agent or spec.tools else builder.default_tools(guided=False)
    if spec.agent or spec.team or spec.model:
        return build_agent(builder, spec, terminal, prepares=False, tools=tools)
    return builder.agent(spec, tools=tools)  # only a tool that asks a model needs one
