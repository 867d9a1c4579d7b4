"""`ferrule models`."""

from __future__ import annotations

import json
import os
from argparse import Namespace
from typing import NamedTuple

from ferrule.agents.spec import RunSpec
from ferrule.catalog.model_plugins import model_plugins
from ferrule.catalog.models import key_source, known_providers
from ferrule.catalog.settings import Settings
from ferrule.cli.setup import set_up
from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError
from ferrule.models.providers import Provider
from ferrule.tools.toolset import Unavailable


class _Row(NamedTuple):
    name: str
    usage: str
    source: str
    reason: str | None = None
    key: str | None = None
    """`set`, `missing` or `optional`."""
    remark: str = ""


def _provider(name: str, provider: Provider | Unavailable, settings: Settings) -> _Row:
    source = "config.yaml" if name in settings.providers else "built-in"
    row = _Row(provider.name, f"{provider.name}:MODEL", source)
    if isinstance(provider, Unavailable):
        return row._replace(reason=provider.reason)
    url, key = settings.model_servers.get(name, (None, None))
    if found := "api_key" if key else None if url and provider.needs_key else key_source(provider):
        return row._replace(key="set", remark=f"has its key, from {found}")
    if provider.cloud and not provider.needs_key:
        login = {"bedrock": "AWS credentials", "vertex": "Google Cloud credentials"}[provider.cloud]
        return row._replace(key="optional", remark=f"uses {' or '.join([*provider.key_variables, f'your {login}'])}")
    is_moved = url or os.environ.get(provider.url_variable, "").strip()
    if not (is_moved or provider.base_url):
        return row._replace(key="missing", remark=f"needs {provider.url_variable} and {provider.key_variables[0]}")
    if provider.needs_key and not is_moved:
        return row._replace(key="missing", remark=f"needs {' or '.join(provider.key_variables)}")
    return row._replace(key="optional", remark="has no key, and may need none")


def list_models(options: Namespace, terminal: Terminal) -> int:
    """No server is asked and no platform is built, since either may need a key."""
    builder = set_up(RunSpec(), terminal)
    settings = builder.settings
    rows = [_provider(name, provider, settings) for name, provider in known_providers(settings).items()]
    rows.append(_Row("local", "local:OWNER/REPO or local:FILE.gguf", "built-in"))
    rows += [_Row(name, name, "Langchain-Chatchat's settings") for name in settings.endpoints]
    for plugin in model_plugins(settings):
        reason = plugin.reason if isinstance(plugin, Unavailable) else None
        rows.append(_Row(plugin.name, plugin.name, plugin.source, reason))
    if options.json:
        listed = [
            {"name": row.name, "source": row.source, "available": not row.reason, "reason": row.reason, "key": row.key}
            for row in rows
        ]
        terminal.answer(json.dumps(listed, ensure_ascii=False, indent=2))
        return 0
    for row in rows:
        line = f"{row.usage}  [{'unavailable' if row.reason else row.source}]  {row.remark}".rstrip()
        terminal.answer("\n    ".join([line, *(row.reason or "").splitlines()]))
    try:
        terminal.note(f"Default: {builder.model(RunSpec()).name}")
    except ConfigError as error:
        terminal.note(f"The default model cannot be used. {error}")
    return 0
