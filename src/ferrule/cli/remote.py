"""What a command's flags mean when workers do the work."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import fields
from typing import Any

from ferrule.agents.hosting import Choice
from ferrule.cli.recording import _is_path
from ferrule.cli.setup import Setup
from ferrule.cluster import Cluster
from ferrule.errors import ConfigError
from ferrule.events import Event
from ferrule.models import ModelSettings
from ferrule.sessions import Store

_THE_WORKERS = ("team", "base_url", "instructions", "use_when", "allow", "limit", "max_steps")
_BY_NAME = "A worker uses only what its own machine offers, chosen by name."


def cluster_for(setup: Setup, options: Namespace, store: Store | None = None) -> Cluster:
    """The restrictions in this machine's settings travel with the job, as those in the flags do."""
    rules, settings = setup.permissions(), setup.settings
    mode = options.mode or (settings.mode if settings.mode == "read_only" else None)
    where = {"store": store, "task_queue": options.task_queue, "settings": settings}
    return Cluster(options.temporal, mode=mode, ask=rules["ask"], deny=rules["deny"], **where)


def choice_for(options: Namespace) -> Choice:
    """Refuses the flags that a worker cannot honour."""
    for name in (*_THE_WORKERS, *(field.name for field in fields(ModelSettings))):
        if getattr(options, name, None) not in (None, "", []):
            flag = f"--{name.replace('_', '-')}"
            raise ConfigError(f"{flag} does not travel to a worker. {_BY_NAME} Give {flag} to `ferrule worker`.")
    if getattr(options, "schema", None):
        raise ConfigError("--schema does not travel to a worker. Drop it, or run without --temporal.")
    if getattr(options, "no_record", False):
        raise ConfigError("A worker needs the session in the store. Drop --no-record or --temporal.")
    for flag, given in [("-a", options.agent or ""), *(("-t", tool) for tool in options.tools)]:
        if _is_path(given):
            raise ConfigError(
                f"{flag} names a file or a URL. {_BY_NAME} Give it to `ferrule worker`, and name it here."
            )
    return Choice(options.agent or "", options.model or "", tuple(options.tools) or None)


async def answer(
    cluster: Cluster, choice: Choice, prompt: str | None, show: Callable[[Event], None], **options: Any
) -> None:
    chosen: Any = {"agent": choice.agent, "model": choice.model, "tools": choice.tools} | options
    async with cluster, aclosing(cluster.stream(prompt, **chosen)) as events:
        async for event in events:
            show(event)
