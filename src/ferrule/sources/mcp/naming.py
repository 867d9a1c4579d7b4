"""What to call a server and its tools, without giving away a secret or offending a provider."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from ferrule.errors import ConfigError
from ferrule.models.portable import PORTABLE_NAME
from ferrule.sources.default_names import of_command
from ferrule.sources.specs import McpSource
from ferrule.support.redaction import HIDDEN, redact

MAX_NAME_CHARS = 64
_KEY_IN_PATH = re.compile(r"[^/]{20,}")  # some hosts give each user a secret URL


def server_name(server: McpSource) -> str:
    """`https://mcp.example.com/sse` is `example`, and `uvx mcp-server-time` is `time`."""
    if server.name:
        return server.name
    if server.command:
        return of_command([server.command, *server.args])
    labels = (urlsplit(server.url or "").hostname or "").split(".")
    words = [label for label in labels[:-1] if label not in ("www", "mcp", "api") and not label.isdigit()]
    return words[0] if words else "mcp"


def server_source(server: McpSource) -> str:
    """The program or the URL. Arguments and queries are left out, since people put keys there."""
    if server.command:
        return server.command
    try:
        url = urlsplit(server.url or "")
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        which = f"The MCP server {server.name}" if server.name else "An MCP server"
        raise ConfigError(f"{which} needs a command, or a url such as https://example.com/mcp.")
    return redact(f"{url.scheme}://{url.netloc.rpartition('@')[2]}{_KEY_IN_PATH.sub(HIDDEN, url.path)}")


def without_secrets(text: str, server: McpSource) -> str:
    url = urlsplit(server.url or "")
    in_url = [url.password or "", *_KEY_IN_PATH.findall(url.path), *re.findall("=([^&]+)", url.query)]
    in_headers = [word for value in server.headers.values() for word in value.split()]
    client_secret = str((server.oauth or {}).get("client_secret") or "")
    return redact(text, *in_url, *map(unquote, in_url), *in_headers, *server.env.values(), client_secret)


def portable_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name to one that every provider takes. A name that is fine already stays."""
    names = list(names)
    mapped = {name: name for name in names if PORTABLE_NAME.fullmatch(name)}
    taken, repeats = set(mapped), dict[str, int]()
    for name in sorted(set(names) - taken):  # the order of the server's list must not swap two names
        stem = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")
        stem = candidate = (stem if stem[:1].isalpha() else f"tool_{stem}")[:MAX_NAME_CHARS]
        while candidate in taken:
            repeats[stem] = repeats.get(stem, 1) + 1
            suffix = f"_{repeats[stem]}"
            candidate = stem[: MAX_NAME_CHARS - len(suffix)] + suffix
        mapped[name] = candidate
        taken.add(candidate)
    return mapped
