"""`ferrule run` and `ferrule sessions resume`."""

from __future__ import annotations

import shlex
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Any

import ferrule.support.threads as threads
from ferrule.agents.agent import Agent
from ferrule.agents.hosting import narrowed
from ferrule.cli.approval import ask_approval, show_question
from ferrule.cli.assembly import build_agent, keep_agent
from ferrule.cli.attachments import attachment
from ferrule.cli.display import Display
from ferrule.cli.recording import describe_flags, keep_restrictions, note_command, recall_command, recorded_flag
from ferrule.cli.sessions import configured_store, find_session
from ferrule.cli.setup import Setup
from ferrule.cli.terminal import Terminal
from ferrule.errors import ApprovalPending, ConfigError, LimitError, ModelError
from ferrule.events import Answer, DoneEvent, Event, as_json
from ferrule.messages import AssistantMessage, Usage
from ferrule.runtime.calls.approvals import Approver
from ferrule.sessions import Session, open_store
from ferrule.support.home import expand_user

WAITING = 3


def run(options: Namespace, terminal: Terminal) -> int:
    setup = Setup(options, terminal).show_notices()
    prompt = "\n\n".join(filter(None, [" ".join(options.prompt).strip(), _piped_input(terminal)]))
    if not prompt:
        raise ConfigError('Give a prompt, as in: ferrule run "What is 12345 + 67890?"')
    if options.tools and len(options.prompt) > 1 and options.prompt[-1].endswith(".py"):
        terminal.note(f"{options.prompt[-1]} was taken as part of the prompt. Each tool file needs its own -t.")
    files = [attachment(expand_user(path)) for path in options.attach]
    with open_store(setup.settings.store, flush=True) as store:
        session = Session() if options.no_record else store.session(options.session)
        keep_restrictions(session, options, setup, terminal)
        if options.temporal is not None:
            return _submit(setup, options, terminal, session, prompt, attachments=files)
        keep_agent(session, options)
        return _drive(setup, options, terminal, session, prompt, attachments=files)


def resume(options: Namespace, terminal: Terminal) -> int:
    with configured_store() as store:
        name = options.name or next((one.name for one in store.sessions() if not one.finished), None)
        session = find_session(store, name)
        if session.finished:
            terminal.note(f"The run in {session.name} had finished. This was its answer:")
            if not (options.schema or recorded_flag(session, "schema")):  # or the answer is still to be checked
                answer = session.messages[-1]
                assert isinstance(answer, AssistantMessage)
                _shower(options, terminal)(DoneEvent(answer.text, Usage(), session, answer.finish_reason))
                return 0
        if options.approve or options.reject is not None:
            if not session.questions:
                raise ConfigError(f"{session.name} waits for no approval. Resume it without --approve or --reject.")
            for question in session.questions:
                session.answer(question.id, options.approve or options.reject)
        if began := session._notes.get("command", {}).get("cluster"):  # its flags and folder are a worker's
            setup = Setup(options, terminal).show_notices()
            options.temporal = options.temporal or setup.settings.temporal.address or began["address"]
            options.task_queue = options.task_queue or began["task_queue"]
            terminal.note(f"Resuming {session.name} on the workers of {options.temporal}.")
            return _submit(setup, options, terminal, session, None)
        recall_command(session, options)
        if options.temporal is not None:
            return _submit(Setup(options, terminal).show_notices(), options, terminal, session, None)
        if not session.finished:
            terminal.note(f"Resuming {session.name} in {Path.cwd()}{describe_flags(options)}.")
        return _drive(Setup(options, terminal).show_notices(), options, terminal, session, None)


def _drive(
    setup: Setup, options: Namespace, terminal: Terminal, session: Session, prompt: str | None, **more: Any
) -> int:
    if options.ask_later and not session._journal:
        raise ConfigError("A run that is not recorded cannot wait. Drop --no-record or --ask-later.")
    approve: Approver | None = partial(ask_approval, terminal) if terminal.watched else None
    if options.ask_later or (session.questions and prompt is None and not approve):
        approve = _later
    agent = build_agent(setup, options, terminal, approve)
    if prompt is not None:  # what is given for one resumption, such as a looser mode, is not kept
        note_command(session, options)
    only_tools = getattr(options, "only_tools", None)  # what a caller of the server chose for the run
    work = _answer(agent, only_tools, prompt, _shower(options, terminal), session=session, **more)
    return _conclude(work, session, terminal)


def _submit(
    setup: Setup, options: Namespace, terminal: Terminal, session: Session, prompt: str | None, **more: Any
) -> int:
    """A question that nobody is there to answer waits, since that holds no worker."""
    from ferrule.cli.remote import answer, choice_for, cluster_for

    choice, cluster = choice_for(options), cluster_for(setup, options)
    approve = partial(ask_approval, terminal) if terminal.watched and not options.ask_later else None
    work = answer(cluster, choice, prompt, _shower(options, terminal), session=session, approve=approve, **more)
    return _conclude(work, session, terminal)


def _conclude(work: Coroutine[Any, Any, None], session: Session, terminal: Terminal) -> int:
    try:
        threads.wait_for(work)
    except ApprovalPending as pending:
        for question in pending.questions:
            show_question(terminal, question)
        command = f"ferrule sessions resume {shlex.quote(session.name)}"
        terminal.note(f"{pending} To go on: {command} --approve, or --reject REASON")
        return WAITING
    except (KeyboardInterrupt, LimitError, ModelError) as error:
        session = getattr(error, "session", None) or session
        if terminal.watched and session._journal and not session.finished and session.usage.requests:
            terminal.note(f"To go on: ferrule sessions resume {shlex.quote(session.name)}")
        raise
    return 0


def _later(_: object) -> Answer:
    return Answer.LATER


def _shower(options: Namespace, terminal: Terminal) -> Callable[[Event], None]:
    return (lambda event: terminal.answer(as_json(event))) if options.json else Display(terminal).show


async def _answer(
    agent: Agent, only_tools: list[str] | None, prompt: str | None, show: Callable[[Event], None], **options: Any
) -> None:
    chosen = agent if only_tools is None else narrowed(agent, only_tools)
    async with agent, aclosing(chosen.stream(prompt, **options)) as events:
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
