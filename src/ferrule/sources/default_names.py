"""What to call a server or an API when the user does not say."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

_LAUNCHERS = re.compile(
    r"npx|npm|pnpm|pnpx|yarn|bunx?|deno|node|tsx|uvx?|pipx|py(thon)?[\d.]*|docker|podman|go|java|dotnet|cmd|env|wsl"
    r"|run|exec|dlx|tool|x|mcp-remote|fastmcp|/c"
)
_TAKES_A_VALUE = re.compile(
    r"-[epvwu]|--(env|env-file|volume|mount|name|network|publish|platform|user|workdir|entrypoint|pull"
    r"|from|with|python|package|spec|index|index-url|registry)"
)
_EMPTY_WORDS = {"mcp", "server", "servers", "index", "main", "app", "cli", "src", "dist", "build", "bin", "stdio"}
_EMPTY_WORDS |= {"www", "api", "openapi", "swagger", "spec", "docs", "latest"}


def as_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text).strip("_.-")[:64] or "unnamed"


def of_command(words: Sequence[str]) -> str:
    """`npx -y @scope/server-files@2` is `files`, and `node weather/build/index.js` is `weather`."""
    word = next(_subjects(words), "")  # later words are the server's own arguments, and may be keys
    if re.match("https?://", word):
        return of_url(word)
    return of_path(re.sub(r"(?<=\w)[@:=<>~\[][^/\\]*$", "", word)) or "server"


def of_path(path: str) -> str:
    """After the last part that says something. Empty if none does."""
    for part in reversed(re.split(r"[/\\]", re.sub(r"\.(py|[cm]?[jt]s|jar|dll|exe|sh|git|json|ya?ml)$", "", path))):
        if words := [word for word in re.findall(r"[^\W_]+", part.lower()) if word not in _EMPTY_WORDS]:
            return as_name("-".join(words))
    return ""


def of_url(url: str) -> str:
    """After its host only, since a path may hold a key."""
    host = urlsplit(url).hostname or ""
    labels = [label for label in host.split(".")[:-1] if label not in _EMPTY_WORDS and not label.isdigit()]
    return of_path(labels[0]) or as_name(labels[0]) if labels else "local"


def _subjects(words: Sequence[str]) -> Iterator[str]:
    """The words that are neither a launcher nor one of its options."""
    for before, word in zip(["", *words], words, strict=False):
        program = re.split(r"(?<=.)[/\\]", word)[-1].lower().removesuffix(".exe").removesuffix(".cmd")
        is_option = word.startswith("-") or _TAKES_A_VALUE.fullmatch(before) or re.match(r"\w+=(?!=)", word)
        if not (is_option or _LAUNCHERS.fullmatch(program.partition("@")[0])):
            yield word
