"""The agent that a command's settings and flags describe."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import ferrule.threads as threads
from ferrule.agent import Agent
from ferrule.calls.approvals import Approver
from ferrule.cli.setup import Setup
from ferrule.cli.terminal import Terminal
from ferrule.models import Model
from ferrule.permissions import Permissions


def build_agent(
    setup: Setup, options: Namespace, terminal: Terminal, approve: Approver | None, model: Model | None = None
) -> Agent:
    """Blocks while the model gets ready. `model` replaces the one that the flags and settings choose."""
    announces = not (model or options.model)
    model, settings, permissions = model or setup.model(), setup.model_settings(), setup.permissions()
    Permissions(**permissions)  # a wrong mode, like a wrong tool, should not wait for a download
    output = _schema(path) if (path := getattr(options, "schema", None)) else None
    tools = setup.named_tools()

    threads.wait_for(model.prepare())
    if announces:
        terminal.note(f"Model: {model.name}")
    tools = tools or setup.default_tools(guided=model.is_guided(settings))
    return Agent(
        model,
        instructions=options.instructions or setup.settings.instructions,
        tools=tools,
        tool_search=setup.settings.tool_search or None,
        output=output,
        use_when=setup.use_when(),
        limits=setup.limits,
        settings=settings,
        approve=approve,
        **permissions,
    )


def _schema(path: str) -> Any:
    from ferrule.output import read_schema

    return read_schema(path)
