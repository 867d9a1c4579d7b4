"""A batch whose runs happen in this process."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from ferrule.agents.agent import Agent
from ferrule.agents.spec import RunSpec
from ferrule.cli.batch.running import Place, next_prompt
from ferrule.events import Event
from ferrule.sessions import SqliteStore
from ferrule.support.threads import in_thread


@asynccontextmanager
async def here(agent: Agent, spec: RunSpec, folder: Path) -> AsyncIterator[Place]:
    """The sessions have a store of their own, apart from the user's conversations."""

    async def finish(name: str, prompt: str) -> AsyncGenerator[Event, None]:
        session = await in_thread(lambda: store.session(name))
        spec.keep_in(session)
        async with aclosing(agent.stream(next_prompt(session, prompt), session=session)) as events:
            async for event in events:
                yield event

    with SqliteStore(folder / "sessions.db", flush=True) as store:
        async with agent:
            yield Place(store, finish)
