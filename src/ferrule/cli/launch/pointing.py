"""Fill in a client's row, and choose which of the user's variables the client keeps."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from ferrule.catalog.models import known_providers
from ferrule.catalog.settings import Settings
from ferrule.cli.launch.clients import Client
from ferrule.errors import ConfigError
from ferrule.models.providers import PROVIDERS, Provider
from ferrule.support.key_shapes import SHORTEST
from ferrule.support.redaction import redact, remembered
from ferrule.tools.literals import read_whole

_KEY_VARIABLES = ("FERRULE_TOKEN", "FERRULE_GATEWAY_KEY", "FERRULE_API_KEY", "ANTHROPIC_AUTH_TOKEN")


class Pointers(NamedTuple):
    arguments: list[str]
    variables: dict[str, str]
    files: dict[Path, str]


def pointers(client: Client, folder: Path, **values: str | int) -> Pointers:
    """`values` are `url`, `key`, `model`, `context` and `output`."""
    values["folder"] = str(folder)
    variables, files = _filled(client.variables, values), _filled(client.files, values)
    for name, usual in client.extends.items():
        own = os.environ.get(name, "")
        if not isinstance(variables[name], str):
            variables[name] = _over(_settings_in(own, name), variables[name])
        elif path := next(filter(os.path.isfile, [own] if own else usual), None):
            file, text = Path(variables[name]).name, Path(path).read_text("utf-8-sig", "replace")
            files[file] = _over(_settings_in(text, path), files[file])
    return Pointers(
        _filled(client.arguments, values),
        {name: _text(value) for name, value in variables.items()},
        {folder / name: _text(value) for name, value in files.items()},
    )


def inherited(variables: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """Without the keys of providers or of ferrule's settings, under any name. The user's other tokens stay."""
    providers = [one for one in (*PROVIDERS.values(), *known_providers(settings).values()) if isinstance(one, Provider)]
    names = {*_KEY_VARIABLES, *(name for one in providers for name in one.key_variables)}
    given = remembered | {settings.api_key or "", *(variables.get(name, "").strip() for name in names)}
    keys = {key for key in given if len(key) >= SHORTEST}
    urls = {one.url_variable for one in providers}

    def is_secret(name: str, value: str) -> bool:
        may_hold_one = name.startswith("FERRULE_") or name in urls or any(key in value for key in keys)
        return name in names or (may_hold_one and redact(value, settings.api_key or "") != value)

    kept = {name: value for name, value in variables.items() if not is_secret(name, value)}
    # A proxy would be sent the key and the conversation, and could not reach the gateway.
    direct = ",".join(filter(None, [kept.get("no_proxy") or kept.get("NO_PROXY"), "127.0.0.1"]))
    return kept if direct.startswith("*,") else kept | {"no_proxy": direct, "NO_PROXY": direct}


def _filled(value: Any, values: Mapping[str, str | int]) -> Any:
    if isinstance(value, Mapping):
        return {_filled(key, values): _filled(item, values) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_filled(item, values) for item in value]
    if not isinstance(value, str):
        return value
    return values[value[1:]] if value[:1] == "$" and value[1:] in values else Template(value).substitute(values)


def _settings_in(text: str, source: str) -> dict[str, Any]:
    """These clients allow comments in their JSON."""
    found = read_whole(text)[0] if text.strip() else {}
    if type(found) is not dict:
        raise ConfigError(f"{source} must hold a JSON object, for the gateway's settings to be added to it.")
    return found


def _over(lower: Any, upper: Any) -> Any:
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {key: _over(lower.get(key), value) for key, value in upper.items()}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
