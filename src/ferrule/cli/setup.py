"""From a command's flags to an agent, with what the user is told and asked on the way."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import ferrule.support.threads as threads
from ferrule.agents.agent import Agent, Program
from ferrule.agents.briefing import briefing
from ferrule.agents.building import Builder
from ferrule.agents.hosting import Host
from ferrule.agents.spec import RunSpec
from ferrule.catalog.settings import Settings, load_settings
from ferrule.cli.terminal import YELLOW, Terminal
from ferrule.cli.trust import invitation
from ferrule.limits import Limits
from ferrule.models import Model

YES = ("y", "yes")
_WHY_IT_WAITS = (
    "ferrule starts only when the embedded model is ready, and the first time its weights may have to be downloaded. "
    "To start at once, name a model on a server, as in -m ollama:MODEL, or set a provider's API key."
)


def spec_of(options: Namespace) -> RunSpec:
    return RunSpec.from_flags(vars(options))


def set_up(spec: RunSpec, terminal: Terminal, *, is_listing: bool = False) -> Builder:
    """Load the settings, and show what the user should know about them."""
    builder = builder_for(spec, terminal)
    for remark in remarks_on(builder.settings, repeats=is_listing):
        terminal.note(remark, YELLOW)
    return builder


def builder_for(spec: RunSpec, terminal: Terminal, open_url: Callable[[str], object] | None = None) -> Builder:
    settings, confirm = load_settings(), partial(_confirm_download, terminal)
    settings.export_env()
    program = Program(
        brief=briefing,
        default_model=lambda: builder.model(spec),
        note=terminal.note,
        confirm_download=confirm,
        open_url=open_url,
    )
    builder = Builder(settings, Limits(**{**settings.limits, **spec.limits}), program)
    return builder


def open_login(terminal: Terminal, url: str) -> None:
    import webbrowser

    terminal.note(f"Log in at {url}")
    webbrowser.open(url)


def remarks_on(settings: Settings, *, repeats: bool = True) -> list[str]:
    return [*settings.warnings, *invitation(settings, repeats=repeats)]


def build_agent(
    builder: Builder,
    spec: RunSpec,
    terminal: Terminal,
    model: Model | None = None,
    *,
    prepares: bool = True,
    **given: Any,
) -> Agent:
    """Blocks while the model gets ready. A model that the user did not name is announced, unless it is given here."""
    chosen = model or builder.model(spec)

    def prepare() -> None:
        if prepares:
            threads.wait_for(chosen.prepare())
        if not (model or spec.model):
            terminal.note(f"Model: {chosen.name}")

    return builder.agent(spec, prepare=prepare, model=chosen, **given)


def build_host(builder: Builder, spec: RunSpec, terminal: Terminal) -> Host:
    model = builder.model(spec)
    if model.name.startswith("local:"):
        terminal.note(_WHY_IT_WAITS)
    default = build_agent(builder, spec, terminal, model)
    if not spec.model:
        terminal.note(f"Model: {model.name}")
    return Host.of(builder, spec, default)


def _confirm_download(terminal: Terminal, name: str, size: int) -> bool:
    terminal.note(
        f"{name} is a download of {size / 1e9:.1f} GB. To use a server instead, "
        "pass -m ollama:MODEL, or -m openai:MODEL --base-url URL."
    )
    answer = terminal.ask("Download it? [Y/n] ")
    return not answer or answer.lower() in YES
