"""`ferrule launch`: run another coding agent in this terminal, on a gateway of its own."""

from __future__ import annotations

import asyncio
import os
import secrets
import shlex
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import ferrule.cli.launch.foreground as foreground
import ferrule.support.threads as threads
from ferrule.agents.agent import Agent
from ferrule.agents.building import Builder
from ferrule.agents.hosting import Host
from ferrule.agents.spec import RunSpec
from ferrule.catalog.models import known_providers
from ferrule.cli.launch.clients import CLIENTS
from ferrule.cli.launch.pointing import Pointers, inherited, pointers
from ferrule.cli.setup import set_up, spec_of
from ferrule.cli.terminal import YELLOW, Terminal
from ferrule.errors import ConfigError
from ferrule.models.providers import provider_of
from ferrule.server.app import create_app
from ferrule.server.listening import Server, listen
from ferrule.server.site import Site
from ferrule.sessions import open_store
from ferrule.support.home import home
from ferrule.support.redaction import redact

_LONGEST_REPLY = 16_384


def launch(options: Namespace, terminal: Terminal) -> int:
    name, variables = options.client, dict(os.environ)  # before the settings' `env` is exported
    if not (client := CLIENTS.get(name)):
        raise ConfigError(f"There is no client {name!r}. Use one of: {', '.join(CLIENTS)}.")
    if not (program := name if options.print else shutil.which(name)):
        raise ConfigError(f"{name} is not on PATH. Install it with: {client.install}")
    spec = spec_of(options)
    builder = set_up(spec, terminal)
    agent, context = _agent_for(name, builder, spec, terminal)
    output = agent.settings.max_tokens or min(context // 4, _LONGEST_REPLY)
    point = partial(pointers, client, model=agent.model.name, context=context, output=output)
    if options.print:
        pointed = point(home() / "launch" / name, url="http://127.0.0.1:8700", key="GATEWAY-KEY")
        terminal.note(
            f"Start `ferrule serve` with this model and --context-size {context}. Replace GATEWAY-KEY with its key."
        )
        terminal.answer(redact(_as_text(pointed, name, options.client_arguments)))
        return 0
    with tempfile.TemporaryDirectory(prefix="ferrule-launch-", ignore_cleanup_errors=True) as folder:
        # The server is given no token, so nothing reaches an agent, a tool or this store.
        site = Site(Host(builder.settings, agent, {}, spec), open_store(Path(folder, "unused")))
        key = secrets.token_urlsafe(24)
        with foreground.holding_output(terminal) as err, _serving(site, key) as url:
            pointed = point(Path(folder), url=url, key=key)
            for path, text in pointed.files.items():
                path.write_text(text, "utf-8")
            command = [program, *pointed.arguments, *options.client_arguments]
            variables = inherited(variables, builder.settings) | pointed.variables
            status = foreground.run(command, variables, terminal.out.fileno(), err)
    terminal.note(f"ferrule repaired {site.repaired_calls:,} tool call{'' if site.repaired_calls == 1 else 's'}.")
    return status


def _agent_for(name: str, builder: Builder, spec: RunSpec, terminal: Terminal) -> tuple[Agent, int]:
    """One with a ready model and no tools, and the context length to tell the client."""
    client, model, settings = CLIENTS[name], builder.model(spec), builder.model_settings(spec)
    threads.wait_for(model.prepare())
    if not spec.model:
        terminal.note(f"Model: {model.name}")
    provider = known_providers(builder.settings).get(provider_of(model.name, builder.settings.providers) or "")
    if not settings.context_size and (model.name.startswith("local:") or getattr(provider, "protocol", "") == "ollama"):
        wanted = replace(settings, context_size=client.context)  # ferrule's usual size is for its own short prompt
        settings = replace(settings, context_size=threads.wait_for(model.context_length(wanted)))
    if not (context := threads.wait_for(model.context_length(settings))):
        context = client.context
        guess = f"The context length of {model.name} is unknown, so {name} is told {context:,} tokens."
        terminal.note(f"{guess} Give the real one with --context-size.", YELLOW)
    elif context < client.prompt_tokens + client.room:
        warning = (
            f"A context of {context:,} tokens is too small for {name}, which needs about {client.prompt_tokens:,} for "
            f"its prompt and {client.room:,} to work in. Use a model and a --context-size of {client.context:,}."
        )
        terminal.note(warning, YELLOW)
    return Agent(model, settings=settings, limits=builder.limits), context


@contextmanager
def _serving(site: Site, key: str) -> Iterator[str]:
    """Yields the URL. The port takes connections at once, and they wait until the server has started."""
    with listen("127.0.0.1", 0) as listener:
        server = Server(create_app(site, "", gateway_key=key), site, drain_seconds=0)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        served = asyncio.run_coroutine_threadsafe(server.serve([listener]), threads.background_loop())
        try:
            yield url
        finally:
            server.stop()
            with suppress(KeyboardInterrupt):  # one Ctrl-C too many must not cost the client's exit status
                served.result()


def _as_text(pointed: Pointers, program: str, arguments: list[str]) -> str:
    lines = [f"# The file {path}:\n{text}\n" for path, text in pointed.files.items()]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in pointed.variables.items()]
    return "\n".join([*lines, shlex.join([program, *pointed.arguments, *arguments])])
