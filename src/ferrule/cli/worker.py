"""`ferrule worker`."""

from __future__ import annotations

import asyncio
import signal
from argparse import Namespace

import ferrule.support.threads as threads
from ferrule.cli.hosted import build_host
from ferrule.cli.recording import command_of
from ferrule.cli.setup import Setup
from ferrule.cli.terminal import Terminal
from ferrule.cluster.connection import address_of, connect, shared_store
from ferrule.cluster.worker import work


def worker(options: Namespace, terminal: Terminal) -> int:
    setup = Setup(options, terminal).show_notices()
    settings, stop = setup.settings, asyncio.Event()
    address = address_of(options.temporal, settings)
    routed = setup.shelf.agent(options.agent).task_queue if options.agent else None
    queue = options.task_queue or routed or settings.temporal.task_queue
    with shared_store(None, settings) as store:
        client = threads.wait_for(connect(address, settings))
        host = build_host(setup, options, terminal, approve=None)
        host.command = command_of(options)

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
