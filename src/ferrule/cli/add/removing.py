"""`ferrule remove`. What it takes out is kept, so it need not know who wrote or edited it."""

from __future__ import annotations

import os
import time
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

from ferrule.catalog.settings import load_settings
from ferrule.cli.add.addition import FOLDERS, SECTIONS, label_of
from ferrule.cli.add.scope import Scope, remove_if_empty
from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError
from ferrule.support.home import home
from ferrule.support.yaml_file import suggestion


class _Saved(NamedTuple):
    kind: str
    name: str
    place: int | Path
    """In its section, or in the folder of its kind."""


def remove(options: Namespace, terminal: Terminal) -> int:
    scope = Scope(project=options.project)
    _one_named(options.name, scope)  # before anything is made
    kept = home() / "removed" / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.urandom(2).hex()}"
    with scope.changing():
        kind, name, place = _one_named(options.name, scope)
        if isinstance(place, Path):
            scope.move(place, kept := kept / place.name)
            remove_if_empty(place.parent)
        else:
            scope.copy(scope.config, kept := kept / scope.config.name)
            scope.remove_entry(kind, place)
    if options.project:
        remove_if_empty(scope.root)
    holder = place.parent if isinstance(place, Path) else scope.config
    terminal.answer(f"Removed the {label_of(kind, name)} from {holder}.")
    terminal.note(f"What was there before is kept as {kept}.")
    return 0


def _one_named(asked: str, scope: Scope) -> _Saved:
    found = _named(asked, scope)
    if len({one.kind for one in found}) > 1:
        choices = " or ".join(f"{one.kind}:{one.name}" for one in found)
        raise ConfigError(f"Several things are named {asked}. Write {choices}.")
    if found:
        return found[-1]
    is_project = scope.root != home()
    if _named(asked, Scope(project=not is_project)):
        remedy = "It is in your home, so leave out --project." if is_project else "It is this folder's: add --project."
    elif any(server.name == asked for server in load_settings().mcp_servers):
        remedy = "That server comes from another file, such as mcp.json. Delete it there; `ferrule doctor` lists them."
    else:
        names = sorted({one.name for one in _all_in(scope)})
        remedy = suggestion(asked, names) or (f"It has: {', '.join(names)}." if names else "Nothing was added there.")
    raise ConfigError(f"{scope.root} has nothing named {asked!r}. {remedy}")


def _named(asked: str, scope: Scope) -> list[_Saved]:
    def spellings(one: _Saved) -> tuple[str, ...]:
        return one.name, f"{one.kind}:{one.name}", *([one.place.name] if isinstance(one.place, Path) else [])

    return [one for one in _all_in(scope) if asked in spellings(one)]


def _all_in(scope: Scope) -> list[_Saved]:
    found = [_Saved(kind, name, index) for kind in SECTIONS for index, (name, _) in enumerate(scope.entries(kind))]
    for kind, (folder, suffix) in FOLDERS.items():
        paths = (scope.root / folder).glob(f"[!.]*{suffix}")
        found += [_Saved(kind, path.name.removesuffix(suffix), path) for path in paths]
    return found
