"""The agent that a command's settings and flags describe."""

from __future__ import annotations

from argparse import Namespace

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
    tools = setup.named_tools() or list(setup.library.local)

    threads.wait_for(model.prepare())
    if announces:
        terminal.note(f"Model: {model.name}")
    if not options.tools and setup.library.remote:
        if model.is_guided(settings):
            terminal.note("A guided model gets only your own tools and calculate. Name a server with -t to add it.")
        else:
            tools += setup.library.remote
    return Agent(
        model,
        instructions=options.instructions or setup.settings.instructions,
        tools=tools,
        output=output,
        use_when=setup.use_when(),
        limits=setup.limits,
        settings=settings,
        approve=approve,
        **permissions,
    )


def _schema(path: str) -> object:
    from ferrule.output import read_schema

    return read_schema(path)
