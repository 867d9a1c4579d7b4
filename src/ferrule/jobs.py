"""A run on a stored session, described by plain data, so that it does not matter where it is carried out."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from ferrule.events import Answer, Event
from ferrule.hosting import Choice, Host
from ferrule.messages import AssistantMessage, File, UserMessage
from ferrule.sessions import Session, Store
from ferrule.threads import in_thread


@dataclass(frozen=True, slots=True)
class Job:
    choice: Choice
    session: str
    prompt: str | None = None
    """None resumes the session."""
    files: tuple[File, ...] = ()


Runner = Callable[[Job], AsyncGenerator[Event, None]]
"""Closing the stream cancels the job. One that needs a yes raises `ApprovalPending`, and holds nothing meanwhile."""


async def run_here(
    host: Host, store: Store, job: Job, *, counted_from: int | None = None
) -> AsyncGenerator[Event, None]:
    """The session's messages from the place `counted_from` on count against this run's limits."""
    agent = copy.copy(await host.agent(job.choice))
    agent._approve = _later
    session = await in_thread(lambda: store.session(job.session))
    if counted_from is not None:
        await _carry_over(session, counted_from)
    chosen = {"agent": job.choice.agent, "model": job.choice.model, "tools": _listed(job.choice.tools)}
    session._notes["command"] = await host.command_for(job.choice) | {"choice": chosen}
    async with aclosing(agent.stream(job.prompt, session=session, attachments=job.files)) as events:
        async for event in events:
            yield event


def choice_of(session: Session) -> Choice:
    """What its last run had. Of a run at the command line, only the agent is a choice."""
    if chosen := session._notes.get("command", {}).get("choice"):
        return Choice(chosen["agent"], chosen["model"], None if chosen["tools"] is None else tuple(chosen["tools"]))
    return Choice(_flags(session).get("agent", ""))


async def lost_restrictions(host: Host, session: Session, choice: Choice) -> list[str]:
    """The flags that held the session's last run in check, and that this host would not give it."""
    before, now = _flags(session), (await host.command_for(choice))["flags"]
    return [name for name in ("agent", "tools", "mode", "ask", "deny") if before.get(name) not in (None, now.get(name))]


async def _carry_over(session: Session, start: int) -> int:
    """Tell the next run, and each team member that is still at work, what it has spent. Gives the tokens."""
    added = session.messages[start:]
    tokens = sum(one.usage.total_tokens for one in added if not isinstance(one, UserMessage))
    for call in session.open_calls():
        tokens += await _carry_over(await session._child(call.id), 0)
    session._spent = sum(isinstance(one, AssistantMessage) for one in added), tokens
    return tokens


def _flags(session: Session) -> dict[str, Any]:
    flags: dict[str, Any] = session._notes.get("command", {}).get("flags", {})
    return flags


def _listed(tools: tuple[str, ...] | None) -> list[str] | None:
    return None if tools is None else list(tools)


async def _later(_: object) -> Answer:
    return Answer.LATER
