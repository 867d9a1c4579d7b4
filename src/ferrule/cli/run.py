"""`ferrule run` and `ferrule sessions resume`."""

from __future__ import annotations

import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Any

import ferrule.support.threads as threads
from ferrule.agents.building import Builder
from ferrule.agents.hosting import with_only
from ferrule.agents.spec import RunSpec
from ferrule.cli.approval import ask_approval, show_question
from ferrule.cli.attachments import attachment
from ferrule.cli.display import Display
from ferrule.cli.elicitation import ask_form
from ferrule.cli.resuming import check_same_server, describe, resumed, with_kept_agent, with_kept_restrictions
from ferrule.cli.sessions import configured_store, find_session, owner_of, resume_command
from ferrule.cli.setup import build_agent, set_up, spec_of
from ferrule.cli.terminal import Terminal
from ferrule.errors import ApprovalPending, ConfigError, LimitError, ModelError
from ferrule.events import DoneEvent, Event, as_json
from ferrule.messages import AssistantMessage, File, Usage
from ferrule.runtime.calls.approvals import Approver, answer_later
from ferrule.runtime.run import Run
from ferrule.sessions import Session, open_store
from ferrule.support.home import expand_user
from ferrule.support.text import decode

WAITING = 3


def run(options: Namespace, terminal: Terminal) -> int:
    spec = spec_of(options)
    builder = set_up(spec, terminal)
    prompt = "\n\n".join(filter(None, [" ".join(options.prompt).strip(), _piped_input(terminal)]))
    if not prompt:
        raise ConfigError('Give a prompt, as in: ferrule run "What is 12345 + 67890?"')
    if options.tools and len(options.prompt) > 1 and options.prompt[-1].endswith(".py"):
        terminal.note(f"{options.prompt[-1]} was taken as part of the prompt. Each tool file needs its own -t.")
    with open_store(builder.settings.store, flush=True) as store:
        session = Session() if options.no_record else store.session(options.session)
        files = tuple(attachment(expand_user(path), session) for path in options.attach)
        spec = with_kept_restrictions(spec, session, builder.settings, terminal)
        if options.temporal is not None:
            return _submit(builder, spec, options, terminal, session, prompt, files)
        return _drive(builder, with_kept_agent(spec, session), options, terminal, session, prompt, files)


def resume(options: Namespace, terminal: Terminal) -> int:
    with configured_store() as store:
        owner = owner_of(options)
        name = options.name or next((one.name for one in store.sessions(owner=owner) if not one.finished), None)
        session = find_session(store, name, owner)
        spec, earlier = spec_of(options), RunSpec.kept_in(session)
        if session.finished:
            terminal.note(f"The run in {session.name} had finished. This was its answer:")
            if not (spec.schema or (earlier and earlier.schema)):  # or the answer is still to be checked
                answer = session.messages[-1]
                assert isinstance(answer, AssistantMessage)
                _event_printer(options, terminal)(DoneEvent(answer.text, Usage(), session, answer.finish_reason))
                return 0
        if options.approve or options.reject is not None:
            if not session.questions:
                raise ConfigError(f"{session.name} waits for no approval. Resume it without --approve or --reject.")
            for question in session.questions:
                session.answer(question.id, options.approve or options.reject)
        if began := earlier and earlier.submission:  # its flags and folder are a worker's
            builder = set_up(spec, terminal)
            options.temporal = options.temporal or builder.settings.temporal.address or began.address
            options.task_queue = options.task_queue or began.task_queue
            terminal.note(f"Resuming {session.name} on the workers of {options.temporal}.")
            return _submit(builder, spec, options, terminal, session, None)
        given, spec = spec, resumed(spec, session)
        builder = set_up(spec, terminal)
        check_same_server(given, session)
        if options.temporal is not None:
            return _submit(builder, spec, options, terminal, session, None)
        if not session.finished:
            terminal.note(f"Resuming {session.name} in {Path.cwd()}{describe(spec)}.")
        return _drive(builder, spec, options, terminal, session, None)


def _drive(
    builder: Builder,
    spec: RunSpec,
    options: Namespace,
    terminal: Terminal,
    session: Session,
    prompt: str | None,
    files: tuple[File, ...] = (),
) -> int:
    if options.ask_later and not session.log.journal:
        raise ConfigError("A run that is not recorded cannot wait. Drop --no-record or --ask-later.")
    approve: Approver | None = partial(ask_approval, terminal) if terminal.watched else None
    if options.ask_later or (session.questions and prompt is None and not approve):
        approve = answer_later
    elicit = partial(ask_form, terminal) if terminal.watched and not (options.json or options.ask_later) else None
    agent = build_agent(builder, spec, terminal, approve=approve, elicit=elicit)
    show = _event_printer(options, terminal)
    if prompt is not None:  # what is given for one resumption, such as a looser mode, is not kept
        spec.keep_in(session)

    async def answer() -> None:
        config = agent.as_config() if spec.only_tools is None else with_only(agent.as_config(), spec.only_tools)
        events = Run(config, session).stream(prompt, files, partial_output=options.json)
        async with agent, aclosing(events):
            async for event in events:
                show(event)

    try:
        return _conclude(answer(), session, terminal)
    finally:
        if session.log.run_state.changed_turns:
            from ferrule.cli.undo import changes_line

            if line := changes_line(session, "ferrule "):
                terminal.note(line)


def _submit(
    builder: Builder,
    spec: RunSpec,
    options: Namespace,
    terminal: Terminal,
    session: Session,
    prompt: str | None,
    files: tuple[File, ...] = (),
) -> int:
    """A question that nobody is there to answer waits, since that holds no worker."""
    from ferrule.cli.remote import answer, choice_for, cluster_for

    choice, cluster = choice_for(spec, options), cluster_for(builder, spec, options)
    show = _event_printer(options, terminal)
    approve = partial(ask_approval, terminal) if terminal.watched and not options.ask_later else None
    work = answer(cluster, choice, prompt, show, session=session, approve=approve, attachments=files)
    return _conclude(work, session, terminal)


def _conclude(work: Coroutine[Any, Any, None], session: Session, terminal: Terminal) -> int:
    try:
        threads.wait_for(work)
    except ApprovalPending as pending:
        for question in pending.questions:
            show_question(terminal, question)
        terminal.note(f"{pending} To go on: {resume_command(session)} --approve, or --reject REASON")
        return WAITING
    except (KeyboardInterrupt, LimitError, ModelError) as error:
        session = getattr(error, "session", None) or session
        if terminal.watched and session.log.journal and not session.finished and session.usage.requests:
            terminal.note(f"To go on: {resume_command(session)}")
        raise
    return 0


def _event_printer(options: Namespace, terminal: Terminal) -> Callable[[Event], None]:
    return (lambda event: terminal.answer(as_json(event))) if options.json else Display(terminal).show


def _piped_input(terminal: Terminal) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    hint = threading.Timer(2, terminal.note, ["Waiting for standard input to end. If there is none, add < /dev/null."])
    hint.start()
    try:
        text = decode(sys.stdin.buffer.read())
    finally:
        hint.cancel()
    if text is None:
        raise ConfigError("The piped input is not text. Save it as a file, and give that with --attach.")
    return text.strip()
