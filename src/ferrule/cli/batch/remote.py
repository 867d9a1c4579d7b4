"""A batch whose runs are jobs for workers."""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

from ferrule.agents.choice import Choice
from ferrule.cli.batch.running import Place, next_prompt
from ferrule.cluster import Cluster
from ferrule.events import Event
from ferrule.support.threads import in_thread


@asynccontextmanager
async def on_workers(cluster: Cluster, choice: Choice) -> AsyncIterator[Place]:
    async def finish(name: str, prompt: str) -> AsyncGenerator[Event, None]:
        # In this order: a job that is still going is attached to, and with none the session cannot change.
        live = await cluster.live_job(name)
        session = await in_thread(lambda: cluster.store.session(name))
        events = cluster.stream(
            next_prompt(session, prompt),
            agent=choice.agent,
            model=choice.model,
            tools=choice.tools,
            session=session,
            id=live.id if live else None,
        )
        async with aclosing(events):
            async for event in events:
                if event.type == "notice" and event.kind == "declined":  # a local run logs that by itself
                    logging.getLogger("ferrule").warning("%s", event.text)
                yield event

    async with cluster:
        yield Place(cluster.store, finish)
