"""`ferrule models`."""

from __future__ import annotations

import json
from argparse import Namespace

from ferrule.catalog.model_plugins import model_plugins
from ferrule.catalog.models import PROVIDERS
from ferrule.cli.setup import Setup
from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError
from ferrule.tools.toolset import Unavailable


def list_models(options: Namespace, terminal: Terminal) -> int:
    """No server is asked and no platform is built, since either may need a key."""
    setup = Setup(options, terminal).show_notices()
    rows: list[tuple[str, str, str | None]] = [(name, "built-in", None) for name in PROVIDERS]
    rows += [(name, "Langchain-Chatchat's settings", None) for name in setup.settings.endpoints]
    for plugin in model_plugins(setup.settings):
        rows.append((plugin.name, plugin.source, plugin.reason if isinstance(plugin, Unavailable) else None))
    if options.json:
        listed = [{"name": name, "source": source, "available": not why, "reason": why} for name, source, why in rows]
        terminal.answer(json.dumps(listed, ensure_ascii=False, indent=2))
        return 0
    for name, source, why in rows:
        usage = PROVIDERS[name] if source == "built-in" else name
        terminal.answer("\n    ".join([f"{usage}  [{'unavailable' if why else source}]", *(why or "").splitlines()]))
    try:
        terminal.note(f"Default: {setup.model().name}")
    except ConfigError as error:
        terminal.note(f"The default model cannot be used. {error}")
    return 0
