"""`ferrule run`."""

from __future__ import annotations

import sys
import threading
from argparse import Namespace
from contextlib import aclosing
from dataclasses import fields
from functools import partial

import ferrule.threads as threads
from ferrule.agent import Agent
from ferrule.builtins import builtin_tools
from ferrule.catalog.models import load_model
from ferrule.cli.display import Display, as_json, call_text
from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError
from ferrule.events import ApprovalEvent
from ferrule.limits import Limits
from ferrule.models import ModelSettings

_YES = ("y", "yes")


def run(options: Namespace, terminal: Terminal) -> int:
    agent = Agent(
        load_model(options.model, base_url=options.base_url, confirm_download=partial(_confirm_download, terminal)),
        instructions=options.instructions,
        tools=options.tools or list(builtin_tools()),
        use_when={name: [hint for tool, hint in options.use_when if tool == name] for name, _ in options.use_when},
        max_steps=options.max_steps,
        limits=Limits(**dict(options.limit)),
        settings=ModelSettings(**{field.name: getattr(options, field.name) for field in fields(ModelSettings)}),
        mode=options.mode,
        allow=options.allow,
        ask=options.ask,
        deny=options.deny,
        approve=partial(_approve, terminal) if terminal.watched else None,
    )
    prompt = "\n\n".join(filter(None, [" ".join(options.prompt).strip(), _piped_input(terminal)]))
    if not prompt:
        raise ConfigError('Give a prompt, as in: ferrule run "What is 12345 + 67890?"')
    if options.tools and len(options.prompt) > 1 and options.prompt[-1].endswith(".py"):
        terminal.note(f"{options.prompt[-1]} was taken as part of the prompt. Each tool file needs its own -t.")
    threads.wait_for(_answer(agent, prompt, options, terminal))
    return 0


async def _answer(agent: Agent, prompt: str, options: Namespace, terminal: Terminal) -> None:
    display = Display(terminal)
    async with agent:
        await agent.model.prepare()
        if not options.model:
            terminal.note(f"Model: {agent.model.name}")
        async with aclosing(agent.stream(prompt)) as events:
            async for event in events:
                if options.json:
                    terminal.answer(as_json(event))
                else:
                    display.show(event)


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
    return answer.lower() in _YES or (False if answer.lower() in ("n", "no") else answer)


def _confirm_download(terminal: Terminal, name: str, size: int) -> bool:
    terminal.note(
        f"{name} is a download of {size / 1e9:.1f} GB. To use a server instead, "
        "pass -m ollama:MODEL, or -m openai:MODEL --base-url URL."
    )
    answer = terminal.ask("Download it? [Y/n] ")
    return not answer or answer.lower() in _YES
