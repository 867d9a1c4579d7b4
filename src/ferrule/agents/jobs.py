"""A run on a stored session, described by plain data, so that it does not matter where it is carried out."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from ferrule.agents.choice import Choice
from ferrule.agents.hosting import Host
from ferrule.agents.spec import RunSpec, Submission
from ferrule.errors import ApprovalPending
from ferrule.events import Event
from ferrule.messages import File
from ferrule.runtime.calls.approvals import answer_later
from ferrule.runtime.calls.elicitation import Elicitor
from ferrule.runtime.run import Run
from ferrule.sessions import Session, Store
from ferrule.support.threads import in_thread


@dataclass(frozen=True, slots=True)
class Job:
    choice: Choice
    session: str
    prompt: str | None = None
    """None resumes the session."""
    files: tuple[File, ...] = ()
    can_wait: bool = True
    """Whether a question can wait for its caller. A chat completion's caller cannot be asked, so the answer is no."""
    on_kept: Callable[[], object] = field(default=lambda: None, compare=False, repr=False)
    """Called once the job would outlast the process that gave it, and perhaps again later. It does not travel."""


Runner = Callable[[Job], AsyncGenerator[Event, None]]
"""Closing the stream cancels the job. One that needs a yes raises `ApprovalPending`, and holds nothing meanwhile."""


class JobWaits(ApprovalPending):
    """From a runner that can tell when somebody else answers the job, or ends it."""

    sequel: Callable[[], Awaitable[AsyncGenerator[Event, None]]]
    """Waits for that, and gives the job's further events as the runner would."""


async def run_here(
    host: Host,
    store: Store,
    job: Job,
    *,
    submission: Submission | None = None,
    is_taken_over: bool = False,
    elicit: Elicitor | None = None,
    partial_output: bool = False,
) -> AsyncGenerator[Event, None]:
    config = await host.config(job.choice)
    session = await in_thread(lambda: store.session(job.session))
    replace(await host.spec_for(job.choice), submission=submission).keep_in(session)
    log, before = session.log, len(session.messages)
    log.after_commit = lambda: (job.prompt is None or log.prompt_place() >= before) and job.on_kept()
    run = Run(config.replace(approve=answer_later, elicit=elicit) if job.can_wait else config, session)
    events = run.stream(job.prompt, job.files, is_taken_over=is_taken_over, partial_output=partial_output)
    try:
        async with aclosing(events):
            async for event in events:
                yield event
    finally:
        log.after_commit = None  # it refers to the log, which would stay in memory


def choice_of(session: Session) -> Choice:
    """The choice that the session's last run had. Of a run at the command line, only the agent is a choice."""
    spec = RunSpec.kept_in(session)
    return (spec.choice or Choice(spec.agent)) if spec else Choice()


async def lost_restrictions(host: Host, session: Session, choice: Choice) -> list[str]:
    """The flags that held the session's last run in check, and that this host would not give it."""
    if not (before := RunSpec.kept_in(session)):
        return []
    now = await host.spec_for(choice)
    changed = ["agent"] if before.agent not in ("", now.agent) else []
    changed += ["tools"] if before.tools not in ((), now.stored_tools()) else []
    return [*changed, *now.rules.lost(before.rules).stated()]
