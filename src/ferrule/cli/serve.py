"""`ferrule serve`."""

from __future__ import annotations

import gc
import ipaddress
import os
import secrets
import signal
import socket
from argparse import Namespace
from collections.abc import AsyncGenerator
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import quote

import ferrule.support.threads as threads
from ferrule.agents.building import Builder
from ferrule.agents.jobs import Job
from ferrule.agents.spec import RunSpec
from ferrule.cli.setup import build_host, set_up, spec_of
from ferrule.cli.terminal import YELLOW, Terminal
from ferrule.errors import ConfigError
from ferrule.events import Event
from ferrule.server.app import create_app
from ferrule.server.listening import Server, listen
from ferrule.server.site import Site, Workers
from ferrule.sessions import open_store
from ferrule.support.redaction import remember

if TYPE_CHECKING:
    from ferrule.cluster import Cluster

_SHORTEST_KEY = 8
_TOKEN, _GATEWAY_KEY = "FERRULE_TOKEN", "FERRULE_GATEWAY_KEY"


def serve(options: Namespace, terminal: Terminal) -> int:
    given = _take_keys()
    spec = spec_of(options)
    builder = set_up(spec, terminal)
    given = _take_keys() | given  # the settings' `env` has just been exported
    made = {name: secrets.token_urlsafe(24) for name in (_TOKEN, _GATEWAY_KEY) if name not in given}
    keys = given | made
    if keys[_TOKEN] == keys[_GATEWAY_KEY]:
        raise ConfigError(f"{_GATEWAY_KEY} equals {_TOKEN}, so it would open everything. Change it, or unset it.")
    with listen(options.host, options.port) as listener, open_store(builder.settings.store, flush=True) as store:
        host = build_host(builder, spec, terminal)
        for_mcp = builder.with_all_default_tools(spec, host.default.as_config())
        site = Site(host, store, options.max_runs, is_one_agent=bool(spec.agent), for_mcp=for_mcp)
        cluster = _join(site, builder, spec, options) if options.temporal is not None else None
        hosts = [options.host, *options.allow_host]
        app = create_app(site, keys[_TOKEN], gateway_key=keys[_GATEWAY_KEY], hosts=hosts, origins=options.allow_origin)
        server = Server(app, site, options.drain)
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: server.stop())

        async def run() -> None:
            async with cluster or nullcontext():
                _announce(listener, made, terminal)
                await server.serve([listener])

        gc.freeze()  # or each long history would set off a search for garbage among all the imported code
        threads.wait_for(run())
    return 0


def _join(site: Site, builder: Builder, spec: RunSpec, options: Namespace) -> Cluster:
    """Have workers carry out the site's stored runs. They go on when the server stops."""
    from ferrule.cli.remote import cluster_for

    cluster = cluster_for(builder, spec, options, site.store)

    def runner(job: Job) -> AsyncGenerator[Event, None]:
        if spec.agent:  # the default one here, but not on every worker
            job = replace(job, choice=replace(job.choice, agent=site.host.default.name))
        return cluster.runner(job)

    async def detach() -> None:
        cluster.detach()

    site.workers = Workers(runner, cluster.withdraw, cluster.lost_restrictions)
    site.at_stop.append(detach)
    return cluster


def _take_keys() -> dict[str, str]:
    """Out of the environment, so that no child process inherits them."""
    keys = {name: key for name in (_TOKEN, _GATEWAY_KEY) if (key := os.environ.pop(name, "").strip())}
    for name, key in keys.items():
        remember(key)
        if not (len(key) >= _SHORTEST_KEY and key.isascii() and key.isprintable()):
            raise ConfigError(f"{name} needs {_SHORTEST_KEY} or more ASCII characters. Unset it to have one made.")
    return keys


def _announce(listener: socket.socket, made: dict[str, str], terminal: Terminal) -> None:
    """The operator's own keys are not printed, since a service's output goes to its log."""
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    if not address.is_loopback:
        warning = f"Other machines can reach {host}, and keys travel unencrypted. Put a proxy with TLS in front."
        terminal.note(warning, YELLOW)
    if address.is_unspecified:
        host = "127.0.0.1" if address.version == 4 else "::1"
    url = f"http://{host}:{port}" if address.version == 4 else f"http://[{host}]:{port}"
    link = f"{url}/#token={quote(made[_TOKEN])}" if _TOKEN in made else f"{url}/"
    # One write, since a program that wants only the link may close the pipe after it.
    terminal.answer(f"{link}\n{_GATEWAY_KEY}={made[_GATEWAY_KEY]}" if _GATEWAY_KEY in made else link)
    token = "the link's token" if _TOKEN in made else _TOKEN
    terminal.note(f"OpenAI clients: {url}/v1, with {_GATEWAY_KEY} as the API key. It reaches only models.")
    terminal.note(f"The page, agents, tools and MCP clients ({url}/mcp) need {token}.")
