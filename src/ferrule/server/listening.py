"""Take a port, serve on it, and stop in good order."""

from __future__ import annotations

import asyncio
import errno
import logging
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from ferrule.errors import ConfigError
from ferrule.server.descriptors import SURPLUS_CONNECTIONS, capacity
from ferrule.server.guard import IS_SURPLUS
from ferrule.server.site import Site

log = logging.getLogger("ferrule")

_BACKLOG = 2048
_LAST_WORDS_SECONDS = 1
_SURPLUS_SECONDS, _CROWDED_SECONDS = 3, 0.01


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        made = socket.create_server(address[:2], family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(
                f"Port {port} is in use. Choose another with --port, or pass --port 0 for any free port."
            ) from None
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port.") from None
    # asyncio turns off Nagle's delay, 40 ms a reply, only on a socket that names its protocol.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, made.detach())


class Server(uvicorn.Server):
    """It stops at `stop`. Signals are left to the caller, since it may serve from any thread."""

    def __init__(self, app: ASGIApp, site: Site, drain_seconds: float) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="on",
            ws="none",
            backlog=_BACKLOG,
            timeout_keep_alive=75,  # longer than clients keep an idle connection, so they never reuse a closing one
            timeout_graceful_shutdown=_LAST_WORDS_SECONDS,
        )
        super().__init__(config)
        logging.getLogger("uvicorn").handlers = log.handlers  # which hide keys
        self._site, self._drain_seconds = site, drain_seconds
        site.runs_with_files, self._most_connections = capacity()
        self._accepting: list[asyncio.Task[None]] = []

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """asyncio's own server would accept connections until no descriptor is left to work with."""
        await super().startup([])
        self._accepting = [asyncio.create_task(self._accept(listener)) for listener in sockets or ()]

    async def _accept(self, listener: socket.socket) -> None:
        loop, connections, most = asyncio.get_running_loop(), self.server_state.connections, self._most_connections
        listener.setblocking(False)
        while True:
            arrived: list[socket.socket] = []
            room = most + SURPLUS_CONNECTIONS - len(connections)
            with suppress(OSError):  # no more are waiting, or tools have taken the reserve
                while len(arrived) < room:
                    arrived.append((listener.accept() if arrived else await loop.sock_accept(listener))[0])
            busy = len(connections) - self._close_idle(len(connections) + len(arrived) - most)
            await asyncio.gather(*(self._take(one, is_surplus=n >= most) for n, one in enumerate(arrived, busy)))
            if not arrived:
                await asyncio.sleep(_CROWDED_SECONDS)

    async def _take(self, connection: socket.socket, *, is_surplus: bool) -> None:
        loop, state = asyncio.get_running_loop(), self.lifespan.state | {IS_SURPLUS: is_surplus}
        kind: Callable[..., asyncio.Protocol] = self.config.http_protocol_class
        protocol = partial(kind, config=self.config, server_state=self.server_state, app_state=state)
        with suppress(OSError):
            transport, _ = await loop.connect_accepted_socket(protocol, connection)
            if is_surplus:  # a silent one must not keep the others from their refusal
                loop.call_later(_SURPLUS_SECONDS, transport.close)

    def _close_idle(self, wanted: int) -> int:
        """Of the connections that are kept alive between requests, the longest idle first. Returns how many."""
        every = self.server_state.connections if wanted > 0 else ()
        idle = {one: timer.when() for one in every if (timer := getattr(one, "timeout_keep_alive_task", None))}
        for connection in (closed := sorted(idle, key=idle.__getitem__)[:wanted]):
            connection.shutdown()
        return len(closed)

    def stop(self) -> None:
        """The first time, work that has begun may finish. The second time it is cut off."""
        if self.should_exit:
            self._drain_seconds = 0
        self.should_exit = self._site.is_draining = True

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """The port stays open meanwhile, so that clients can follow and cancel their runs."""
        site, began = self._site, time.monotonic()
        if site.running and self._drain_seconds:
            log.warning("Waiting up to %g s for the runs that are going. Ctrl-C cuts them off.", self._drain_seconds)
        while site.running and time.monotonic() - began < self._drain_seconds:
            await asyncio.sleep(0.02)
        await site.cut_off()
        for task in self._accepting:
            task.cancel()
        await asyncio.gather(*self._accepting, return_exceptions=True)
        await super().shutdown(sockets)
