"""From the command line of `ferrule add` to what is to be added."""

from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from ferrule.catalog.tools import refuse_database
from ferrule.cli.add import files, urls
from ferrule.cli.add.addition import Addition, is_name
from ferrule.cli.add.snippets import in_snippet
from ferrule.errors import ConfigError
from ferrule.sources import default_names
from ferrule.support.home import expand_user
from ferrule.support.text import decode

_CHOICES = "Give an MCP or git URL, a file, a folder or a JSON snippet. A server's command goes after --, as in: "
_CHOICES += "ferrule add -- uvx mcp-server-time"
_RUNS_A_FOLDER = re.compile(r"--(directory|project|prefix)|(.*[/\\])?(node|python[\d.]*|npx|bun|deno)|run")


def check(options: Namespace) -> None:
    if [bool(options.what), bool(options.server_command), bool(options.client)].count(True) != 1:
        raise ConfigError(f"Name one thing to add, or use --from. {_CHOICES}")
    if options.client and (options.name or options.env or options.header or options.base_url):
        raise ConfigError("--from brings everything over as it is. Leave out --name, --env, --header and --base-url.")
    if options.name is not None and not is_name(options.name):
        raise ConfigError("--name takes up to 64 letters, digits, dots, _ and -, and begins with a letter or digit.")


def asked_for(options: Namespace, scratch: Path) -> list[Addition]:
    if words := options.server_command:
        entry = {"command": words[0], **({"args": words[1:]} if words[1:] else {})}
        found = [Addition("server", default_names.of_command([words[0], *map(_argument, words, words[1:])]), entry)]
    else:
        found = _recognised(options.what.strip(), scratch)
    if options.name and (len(found) > 1 or found[0].kind == "folder"):
        raise ConfigError("--name is for one server, API, file or skill. A collection's parts keep their own names.")
    return [_with_options(one, options) for one in found]


def anchored(one: Addition, project: Path | None) -> Addition:
    """With paths that hold wherever a later command is run. Those of a trusted `project` may stay relative to it."""
    entry = dict(one.entry)
    for key in {"document", "path", "cwd", "envFile"} & entry.keys():
        if isinstance(entry[key], str) and os.path.lexists(entry[key]):
            path = Path(entry[key]).absolute()
            is_inside = project and path.is_relative_to(project)
            entry[key] = Path("..", path.relative_to(project)).as_posix() if project and is_inside else str(path)
    if not project and isinstance(command := entry.get("command"), str) and "cwd" not in entry:
        entry["command"] = _in_full(command) if os.path.dirname(command) else command  # noqa: PTH120 - keeps ./
        if isinstance(args := entry.get("args"), list):
            entry["args"] = [_argument(*pair) for pair in zip([command, *args], args, strict=False)]
    return replace(one, entry=entry)


def _recognised(what: str, scratch: Path) -> list[Addition]:
    if what == "-":
        return in_snippet(decode(sys.stdin.buffer.read()) or "", "Standard input")
    refuse_database(what)
    if what.startswith("openapi:") and urls.is_url(url := what.removeprefix("openapi:")):
        return [Addition("api", default_names.of_url(url), {"document": url})]
    if urls.is_url(what):
        return urls.at_url(what, scratch)
    path = Path(os.path.abspath(expand_user(what)))  # noqa: PTH100 - a link keeps its name
    if os.path.isdir(path):  # noqa: PTH112 - never raises
        return urls.in_repository(str(path), scratch) if path.suffix == ".git" else files.in_folder(path, path.name)
    if os.path.exists(path):  # noqa: PTH110 - never raises
        return files.in_file(path)
    if what.startswith(("{", '"', "`")) or "\n" in what:
        return in_snippet(what, "The snippet")
    shown = f" {what}" if re.fullmatch(r"[\w./\\~-]+", what) else " of that name"  # more may hold a key
    raise ConfigError(f"There is no file or folder{shown}. {_CHOICES}")


def _with_options(one: Addition, options: Namespace) -> Addition:
    has_command = "command" in one.entry
    if options.env and not has_command:
        raise ConfigError("--env is for a server that is started by a command. One at a URL takes --header.")
    if options.header and (has_command or one.kind not in ("server", "api")):
        raise ConfigError("--header is for a server at a URL, or an API. One that has a command takes --env.")
    if options.base_url and one.otherwise and one.kind == "server":
        one = one.otherwise
    if options.base_url and one.kind != "api":
        raise ConfigError("--base-url is for an OpenAPI document. Leave it out.")
    entry = one.entry | ({"base_url": options.base_url} if options.base_url else {})
    for key, pairs in (("env", options.env), ("headers", options.header)):
        if pairs:
            entry[key] = (entry[key] if isinstance(entry.get(key), dict) else {}) | dict(pairs)
    otherwise = _with_options(one.otherwise, options) if one.otherwise and not options.base_url else None
    return replace(one, name=options.name or one.name, entry=entry, otherwise=otherwise)


def _argument(before: Any, word: Any) -> Any:
    """A bare word may name a package as well as a folder, and `.` mostly stands for wherever the user works."""
    if not isinstance(word, str):
        return word
    if option := re.fullmatch(r"(--[\w-]+)=(.+)", word):
        return f"{option[1]}={_argument(option[1], option[2])}"
    is_code = bool(_RUNS_A_FOLDER.fullmatch(str(before)))
    is_path = is_code if word in (".", "./") else re.search(r"[./\\]", word) or (is_code and before.startswith("--"))
    return _in_full(word) if is_path else word


def _in_full(word: str) -> str:
    """`./new.db` is a path even before the server has made it."""
    is_path = word.startswith(("./", "../")) or (re.search(r"^[^~]", word) and os.path.lexists(word))
    return os.path.abspath(word) if is_path else word  # noqa: PTH100
