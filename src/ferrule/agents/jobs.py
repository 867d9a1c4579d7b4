"""A run on a stored session, described by plain data, so that it does not matter where it is carried out."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ferrule.agents.agent import Agent
from ferrule.agents.hosting import Choice, Host
from ferrule.errors import ApprovalPending
from ferrule.events import Answer, Event
from ferrule.messages import File
from ferrule.sessions import Session, Store
from ferrule.support.threads import in_thread

if TYPE_CHECKING:
    from ferrule.runtime.output import Output


@dataclass(frozen=True, slots=True)
class Terms:
    """What a chat completion's request adds to an agent. Its caller cannot be asked for an approval."""

    instructions: str
    settings: dict[str, Any]
    output: Output | None

    def laid_over(self, shared: Agent) -> Agent:
        agent = copy.copy(shared)
        agent.instructions = "\n\n".join(filter(None, (shared.instructions, self.instructions)))
        agent.settings, agent._output = replace(shared.settings, **self.settings), self.output or shared._output
        return agent


@dataclass(frozen=True, slots=True)
class Job:
    choice: Choice
    session: str
    prompt: str | None = None
    """None resumes the session."""
    files: tuple[File, ...] = ()
    terms: Terms | None = None


Runner = Callable[[Job], AsyncGenerator[Event, None]]
"""Closing the stream cancels the job. One that needs a yes raises `ApprovalPending`, and holds nothing meanwhile."""


class JobWaits(ApprovalPending):
    """From a runner that can tell when somebody else answers the job, or ends it."""

    sequel: Callable[[], Awaitable[AsyncGenerator[Event, None]]]
    """Waits for that, and gives the job's further events as the runner would."""


async def run_here(host: Host, store: Store, job: Job, *, is_taken_over: bool = False) -> AsyncGenerator[Event, None]:
    shared = await host.agent(job.choice)
    if job.terms:
        agent = job.terms.laid_over(shared)
    else:
        agent = copy.copy(shared)
        agent._approve = _later
    session = await in_thread(lambda: store.session(job.session))
    session._is_taken_over = is_taken_over
    session._notes["command"] = await host.command_for(job.choice) | {"choice": job.choice.as_json()}
    async with aclosing(agent.stream(job.prompt, session=session, attachments=job.files)) as events:
        async for event in events:
            yield event


def choice_of(session: Session) -> Choice:
    """What its last run had. Of a run at the command line, only the agent is a choice."""
    if chosen := session._notes.get("command", {}).get("choice"):
        return Choice.read(chosen)
    return Choice(_flags(session).get("agent", ""))


async def lost_restrictions(host: Host, session: Session, choice: Choice) -> list[str]:
    """The flags that held the session's last run in check, and that this host would not give it."""
    before, now = _flags(session), (await host.command_for(choice))["flags"]
    return [name for name in ("agent", "tools", "mode", "ask", "deny") if before.get(name) not in (None, now.get(name))]


def _flags(session: Session) -> dict[str, Any]:
    flags: dict[str, Any] = session._notes.get("command", {}).get("flags", {})
    return flags


async def _later(_: object) -> Answer:
    return Answer.LATER
