"""`ferrule worker`."""

from __future__ import annotations

import asyncio
import signal
from argparse import Namespace

import ferrule.support.threads as threads
from ferrule.cli.setup import build_host, set_up, spec_of
from ferrule.cli.terminal import Terminal
from ferrule.cluster.connection import address_of, connect, shared_store
from ferrule.cluster.worker import work


def worker(options: Namespace, terminal: Terminal) -> int:
    spec = spec_of(options)
    builder = set_up(spec, terminal)
    settings, stop = builder.settings, asyncio.Event()
    address = address_of(options.temporal, settings)
    routed = builder.shelf.agent(spec.agent).task_queue if spec.agent else None
    queue = options.task_queue or routed or settings.temporal.task_queue
    with shared_store(None, settings) as store:
        client = threads.wait_for(connect(address, settings))
        host = build_host(builder, spec, terminal)

        def announce() -> None:
            terminal.note(f"Ready: {options.slots} slots on the task queue {queue} at {address}.")

        async def serve() -> None:
            pace = {"slots": options.slots, "heartbeat": options.heartbeat, "drain": options.drain}
            try:
                await work(client, host, store, task_queue=queue, stop=stop, on_ready=announce, **pace)
            finally:
                await host.aclose()

        loop = threads.background_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        threads.wait_for(serve())
    return 0
