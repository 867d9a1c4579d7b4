"""`ferrule run`."""

from __future__ import annotations

import sys
import threading
from argparse import Namespace
from collections.abc import Callable
from contextlib import aclosing
from functools import partial

import ferrule.threads as threads
from ferrule.agent import Agent
from ferrule.cli.display import Display, as_json, call_text
from ferrule.cli.setup import YES, Setup
from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError
from ferrule.events import ApprovalEvent, Event
from ferrule.permissions import Permissions


def run(options: Namespace, terminal: Terminal) -> int:
    setup = Setup(options, terminal).show_notices()
    prompt = "\n\n".join(filter(None, [" ".join(options.prompt).strip(), _piped_input(terminal)]))
    if not prompt:
        raise ConfigError('Give a prompt, as in: ferrule run "What is 12345 + 67890?"')
    if options.tools and len(options.prompt) > 1 and options.prompt[-1].endswith(".py"):
        terminal.note(f"{options.prompt[-1]} was taken as part of the prompt. Each tool file needs its own -t.")
    model, settings, permissions = setup.model(), setup.model_settings(), setup.permissions()
    Permissions(**permissions)  # a wrong mode, like a wrong tool, should not wait for a download
    tools = setup.resolver.toolsets(options.tools) or list(setup.library.local)

    threads.wait_for(model.prepare())
    if not options.model:
        terminal.note(f"Model: {model.name}")
    if not options.tools and setup.library.remote:
        if model.is_guided(settings):
            terminal.note("A guided model gets only your own tools and calculate. Name a server with -t to add it.")
        else:
            tools += setup.library.remote
    agent = Agent(
        model,
        instructions=options.instructions or setup.settings.instructions,
        tools=tools,
        use_when=setup.use_when(),
        limits=setup.limits,
        settings=settings,
        approve=partial(_approve, terminal) if terminal.watched else None,
        **permissions,
    )
    show = (lambda event: terminal.answer(as_json(event))) if options.json else Display(terminal).show
    threads.wait_for(_answer(agent, prompt, show))
    return 0


async def _answer(agent: Agent, prompt: str, show: Callable[[Event], None]) -> None:
    async with agent, aclosing(agent.stream(prompt)) as events:
        async for event in events:
            show(event)


def _piped_input(terminal: Terminal) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    hint = threading.Timer(2, terminal.note, ["Waiting for standard input to end. If there is none, add < /dev/null."])
    hint.start()
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig", "replace").strip()
    finally:
        hint.cancel()


def _approve(terminal: Terminal, question: ApprovalEvent) -> bool | str:
    call = call_text(question.name, question.arguments)  # whole: what is approved must have been seen
    answer = terminal.ask(f"Run {call}? [y, n, or a reason for no] ") or "n"
    return answer.lower() in YES or (False if answer.lower() in ("n", "no") else answer)
