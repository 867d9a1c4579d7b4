"""`providers`: add one, or change a built-in one. One whose variable is unset is unavailable, and costs only itself."""

from __future__ import annotations

import re
from dataclasses import fields, replace
from typing import Any, get_args, get_type_hints

from ferrule.models.providers import PROVIDERS, KeyCommand, Protocol, Provider, Quirks, canonical, moved, origin
from ferrule.support.redaction import remember
from ferrule.support.yaml_file import Entry, suggestion

_KEY_SOURCES = ("key_variable", "api_key", "key_command")
_KEYS = ("protocol", "base_url", *_KEY_SOURCES, "key_header", "headers", "body", "quirks", "prices")
_CLOUD_KEYS = {"": (), "bedrock": ("region", "profile"), "vertex": ("region", "project")}
_ALIASES = {
    "url": "base_url",
    "api_key_env": "key_variable",
    "api_key_command": "key_command",
    "extra_body": "body",
    "extra_headers": "headers",
}
_PROTOCOLS = {"openai": "chat", "chatcompletions": "chat", "openairesponses": "responses", "messages": "anthropic"}
_SECRET_HEADER = re.compile("key|token|secret|auth|password|cookie|signature|credential", re.IGNORECASE)


def read_provider(name: str, entry: Entry) -> Provider:
    if not re.fullmatch(r"\w[\w.-]*", name) or canonical(name) == "local":
        raise entry.fault("Name a provider with letters, digits and hyphens, and not `local`.")
    provider = PROVIDERS.get(canonical(name)) or Provider(name=name.lower())
    keys = (*_KEYS, *_CLOUD_KEYS[provider.cloud])
    aliases = _ALIASES | ({"location": "region"} if provider.cloud else {})
    given = {"base_url": entry} if isinstance(entry.value, str) else entry.fields(keys, aliases)
    given = {key: one for key, one in given.items() if one and (not isinstance(one.value, str) or one.text())}
    if "base_url" in given:
        provider = _at(provider, given["base_url"])
    elif provider.name not in PROVIDERS:
        raise entry.fault(f"A new provider needs a base_url. {suggestion(name, PROVIDERS) or 'Add one.'}")
    changes: dict[str, Any] = {key: given[key].text() for key in _CLOUD_KEYS[provider.cloud] if key in given}
    if "profile" in given:  # what the settings name beats what happens to be in the environment
        changes["key_variables"] = ()
    changes |= _key(given)
    if "protocol" in given:
        changes["protocol"] = given["protocol"].choice(get_args(Protocol), _PROTOCOLS)
        changes["protocol_is_set"] = True
    if "headers" in given:
        changes["headers"] = _headers(given["headers"])
    if "body" in given:
        changes["body"] = {key: value.plain() for key, value in given["body"].mapping().items()}
    if "quirks" in given:
        changes["quirks"] = replace(provider.quirks, **_quirks(given["quirks"]))
    if "prices" in given:
        changes["prices"] = given["prices"].text().lower()
    return replace(provider, **changes)


def _at(provider: Provider, entry: Entry) -> Provider:
    """The URL is final: a variable that moved it again would take the key and the headers along."""
    url = entry.text()
    scheme, host, _ = origin(url)
    if scheme not in ("http", "https") or not host or re.search(r"\s", url):
        raise entry.fault("Give a URL such as http://localhost:8000/v1.")
    if origin(url) != origin(provider.base_url):
        provider = replace(moved(provider), key_variables=() if provider.needs_key else provider.key_variables)
    return replace(provider, base_url=url, url_variable="")


def _key(given: dict[str, Entry]) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if len(sources := [name for name in _KEY_SOURCES if name in given]) > 1:
        raise given[sources[0]].fault(f"{sources[1]} is set too. Keep one of the two.")
    if entry := given.get("key_variable"):
        if not re.fullmatch("[A-Z_][A-Z0-9_]*|[a-z_]+", str(entry.value).strip()):  # else it may be the key itself
            raise entry.fault("Give a variable's name alone, such as MY_API_KEY. A key itself goes in api_key.")
        changes = {"key_variables": (entry.text(),), "needs_key": True}
    elif entry := given.get("api_key"):
        remember(entry.header())
        changes = {"key_variables": (), "api_key": entry.header(), "needs_key": True}
    elif entry := given.get("key_command"):
        changes = {"key_variables": (), "key_command": _command(entry), "needs_key": True}
    if entry := given.get("key_header"):
        changes["key_header"] = _header_name(entry.text(), entry)
    return changes


def _command(entry: Entry) -> KeyCommand:
    words = tuple(entry.words())
    if not (words and words[0]) or "\0" in "".join(words):
        raise entry.fault("Give a program and its arguments, as in `gcloud auth print-access-token`.")
    if isinstance(entry.value, str) and {"|", "||", "&&", ";", "<", ">"} & {*words}:
        raise entry.fault("No shell runs this command. For a pipe, write it as [sh, -c, 'FIRST | SECOND'].")
    return KeyCommand(words, entry.source.folder)


def _header_name(name: str, entry: Entry) -> str:
    if not re.fullmatch("[A-Za-z0-9_.-]+", name):
        raise entry.fault("A header's name has only letters, digits and hyphens, as in X-Api-Key.")
    return name


def _headers(section: Entry) -> dict[str, str]:
    headers, entries = section.headers(), section.mapping()
    for name, value in headers.items():
        if _SECRET_HEADER.search(_header_name(name, entries[name])) or "${" in str(entries[name].value):
            remember(value)
            remember(value.rpartition(" ")[2])  # a server may quote a token without its `Bearer`
    return headers


def _quirks(section: Entry) -> dict[str, Any]:
    kinds = get_type_hints(Quirks)
    quirks: dict[str, Any] = {}
    for name, entry in section.fields([one.name for one in fields(Quirks)]).items():
        if kinds[name] is bool:
            quirks[name] = entry.flag()
        elif int not in (kinds[name], *get_args(kinds[name])):
            quirks[name] = entry.choice(get_args(kinds[name]))
        elif isinstance(number := entry.number(), int) and number >= 0:
            quirks[name] = number
        else:
            raise entry.fault("Give a whole number from 0 up.")
    return quirks
