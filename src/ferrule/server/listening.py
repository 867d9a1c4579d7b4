"""Take a port, serve on it, and stop in good order."""

from __future__ import annotations

import asyncio
import errno
import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from ferrule.errors import ConfigError
from ferrule.server.site import Site

log = logging.getLogger("ferrule")

_BACKLOG = 2048
_LAST_WORDS_SECONDS = 1


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        made = socket.create_server(address[:2], family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(f"Port {port} is in use. Choose another with --port, or any with --port 0.") from None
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
        await super().shutdown(sockets)
