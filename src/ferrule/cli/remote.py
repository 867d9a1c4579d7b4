"""What a command's flags mean when workers do the work."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from ferrule.agents.building import Builder
from ferrule.agents.choice import Choice
from ferrule.agents.spec import RunSpec, is_path
from ferrule.catalog.groups import with_groups
from ferrule.cluster import Cluster
from ferrule.errors import ConfigError
from ferrule.events import Event
from ferrule.sessions import Store

_BY_NAME = "A worker uses only what its own machine offers, chosen by name."


def cluster_for(builder: Builder, spec: RunSpec, options: Namespace, store: Store | None = None) -> Cluster:
    """The restrictions in this machine's settings travel with the job, as those in the flags do."""
    rules = with_groups(spec.rules.for_workers(builder.settings.rules), builder.settings.toolsets)
    where = {"store": store, "task_queue": options.task_queue, "settings": builder.settings}
    return Cluster(options.temporal, mode=rules.mode, ask=rules.ask, deny=rules.deny, **where)


def choice_for(spec: RunSpec, options: Namespace) -> Choice:
    """Refuses the flags that a worker cannot honour."""
    given = [name for name in ("team", "base_url", "instructions", "use_when") if getattr(spec, name)]
    given += ["allow"] if spec.rules.allow else []
    given += [name if name == "max_steps" else "limit" for name in spec.limits]
    for name in (*given, *spec.settings):
        flag = f"--{name.replace('_', '-')}"
        raise ConfigError(f"{flag} does not travel to a worker. {_BY_NAME} Give {flag} to `ferrule worker`.")
    if spec.schema:
        raise ConfigError("--schema does not travel to a worker. Drop it, or run without --temporal.")
    if getattr(options, "no_record", False):
        raise ConfigError("A worker needs the session in the store. Drop --no-record or --temporal.")
    for flag, entry in [("-a", spec.agent), *(("-t", tool) for tool in spec.tools)]:
        if is_path(entry):
            raise ConfigError(
                f"{flag} names a file or a URL. {_BY_NAME} Give it to `ferrule worker`, and name it here."
            )
    return Choice(spec.agent, spec.model, spec.tools or None)


async def answer(
    cluster: Cluster, choice: Choice, prompt: str | None, show: Callable[[Event], None], **options: Any
) -> None:
    chosen: Any = {"agent": choice.agent, "model": choice.model, "tools": choice.tools} | options
    async with cluster, aclosing(cluster.stream(prompt, **chosen)) as events:
        async for event in events:
            show(event)
