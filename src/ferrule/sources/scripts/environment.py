"""Install what a tool file depends on. Only a command that the user gave comes here."""

from __future__ import annotations

from pathlib import Path

from ferrule.sources.scripts.block import has_block as has_block
from ferrule.sources.scripts.building import Environment
from ferrule.sources.scripts.listing import describe
from ferrule.support.redaction import redact
from ferrule.tools.toolset import Sections

FIRST_LOAD_SECONDS = 120
"""The first import compiles the packages too."""


def sync(path: Path, sections: Sections = lambda name: {}) -> list[str]:
    """Build the file's environment, learn its tools, and say why any are unavailable. Blocks. Raises `ConfigError`."""
    environment = Environment(path := path.absolute())
    environment.build()
    toolsets = describe(path, environment, sections, FIRST_LOAD_SECONDS)["toolsets"]
    return [redact(reason) for one in toolsets for _, reason, expected in one["unavailable"] if not expected]
