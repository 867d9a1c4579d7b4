"""`ferrule trust`, and the notice that suggests it."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import ferrule.support.home as home
from ferrule.agents.files.shelf import Shelf, place_of
from ferrule.catalog.settings import Settings, load_settings
from ferrule.cli.terminal import YELLOW, Terminal
from ferrule.errors import ConfigError
from ferrule.support.places import CLIENTS_AGENTS, CLIENTS_SERVERS, CLIENTS_SKILLS
from ferrule.support.redaction import redact
from ferrule.tools.toolset import Unavailable

_HOLDS = dict.fromkeys(CLIENTS_SERVERS, "MCP servers") | dict.fromkeys(CLIENTS_AGENTS, "agents")
_HOLDS |= dict.fromkeys(CLIENTS_SKILLS, "skills")


def trust(options: Namespace, terminal: Terminal) -> int:
    folder = home.expand_user(options.folder).resolve()
    if options.remove:
        home.distrust(folder)
        terminal.answer(f"{folder} is no longer trusted.")
        return 0
    if not folder.is_dir():
        raise ConfigError(f"There is no folder {folder}.")
    home.trust(folder)
    terminal.answer(f"{folder} is trusted: its settings and AGENTS.md are read, and its tools run as your user.")
    try:
        for line in _brought(folder):
            terminal.answer(redact(line))
    except ConfigError as error:
        terminal.note(str(error), YELLOW)
    return 0


def invitation(settings: Settings, *, repeats: bool) -> list[str]:
    """What waits for trust. Other clients' files may never be meant for ferrule, so by themselves they come up once."""
    names = [path.relative_to(settings.workspace).as_posix() for path in settings.untrusted]
    if not names or (not repeats and _HOLDS.keys() >= set(names) and _were_mentioned(settings.untrusted)):
        return []
    held = [*dict.fromkeys(_HOLDS[name] for name in names if name in _HOLDS)]
    kinds = ", ".join([*held[:-2], " and ".join(held[-2:])])
    advice = f"If you trust it, run `ferrule trust`{f' to use its {kinds} here' if kinds else ''}."
    if home.is_trusted(settings.workspace):
        advice = f"Your trust in it does not cover other clients' files. Run `ferrule trust` to use its {kinds} here."
    return [f"This folder has {', '.join(names)}, which {'are' if len(names) > 1 else 'is'} not loaded. {advice}"]


def _were_mentioned(paths: tuple[Path, ...]) -> bool:
    """From now on they count as mentioned, unless the home cannot be written."""
    with suppress(ConfigError):
        if not (new := set(map(str, paths)) - home.MENTIONED.read()):
            return True
        for path in new:
            home.MENTIONED.change(path, listed=True)
    return False


def _brought(folder: Path) -> Iterator[str]:
    """The servers that a run there has, and the folder's agents and skills. Nothing is started."""
    from ferrule.sources.mcp.naming import server_source

    settings = load_settings(folder)
    for server in settings.mcp_servers:
        yield f"  MCP server {server.name}: {server_source(server)}"
    shelf = Shelf(settings)
    problems = list(settings.unavailable)
    for kind, found in (("Agents", shelf.agents), ("Skills", shelf.skills)):
        here = [one for one in found.values() if place_of(one).is_relative_to(folder)]
        problems += [one for one in here if isinstance(one, Unavailable)]
        if names := [one.name for one in here if not isinstance(one, Unavailable)]:
            yield f"  {kind}: {', '.join(names)}"
    yield from (f"  {one.name} is unavailable: {one.reason}" for one in problems)
    yield from (f"  {warning}" for warning in settings.warnings)
