"""Know a file's tools without running it: what its process says is kept for as long as nothing behind it changes."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from ferrule.sources.scripts import variables
from ferrule.sources.scripts.building import Environment, digest
from ferrule.sources.scripts.channel import Message
from ferrule.sources.scripts.process import Process
from ferrule.support.atomic import replace_file
from ferrule.tools.toolset import Sections
from ferrule.version import __version__


def describe(path: Path, environment: Environment, sections: Sections, timeout: float) -> Message:
    """Run the file to learn its toolsets. Blocks."""
    store, process = _store(path, environment), Process(path, environment, sections)
    try:
        said = process.description(timeout)["value"]
    finally:
        process.close()
    neighbours = {os.path.relpath(one, path.parent): _digest_of(Path(one)) for one in said["neighbours"]}
    listing = {"path": str(path), "toolsets": said["toolsets"], "files": neighbours, "settings": process.sections_read}
    listing["variables"] = digest(variables.quoted_in([path, *map(Path, said["neighbours"])]))
    with suppress(OSError):  # a home that is read-only costs only time
        store.unlink(missing_ok=True)
        if said["is_lasting"]:
            replace_file(store, json.dumps(listing).encode(), new_mode=0o600)
    return listing


def recall(path: Path, environment: Environment, sections: Sections) -> Message | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        listing: Message = json.loads(_store(path, environment).read_bytes())
        files = {name: _digest_of(path.parent / name) for name in listing["files"]}
        settings = {name: digest(dict(sections(name))) for name in listing["settings"]}
        quoted = digest(variables.quoted_in([path, *(path.parent / name for name in files)]))
        if (files, settings, quoted) == (listing["files"], listing["settings"], listing["variables"]):
            return listing
    return None


def _store(path: Path, environment: Environment) -> Path:
    """By content, so that a copy of the file is known too."""
    return environment.folder / f"{digest([__version__, path.name, _digest_of(path)])}.json"


def _digest_of(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return ""
