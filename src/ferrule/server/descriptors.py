"""Share out the files that the process may have open, so that work which was taken on never lacks one."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import NamedTuple

_WANTED = 10_240 if sys.platform == "darwin" else 65_536
"""macOS refuses more. Children inherit the limit, and some programs close every descriptor up to it."""
SURPLUS_CONNECTIONS = 16
"""So many at once are taken only to be refused."""


class Capacity(NamedTuple):
    runs: int
    """Each has a connection to its model."""
    connections: int
    """More than `runs`, so that a full server can still be told to cancel one."""


def capacity() -> Capacity:
    """Raises the process's limit as far as it may."""
    limit = _WANTED
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _WANTED:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _WANTED else _WANTED, hard))
        if (soft := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) >= 0:
            limit = soft
    shared = max(limit - limit // 16 - SURPLUS_CONNECTIONS - 24, 4)  # the rest is for the store, tools and imports
    runs = shared * 15 // 32
    return Capacity(runs, shared - runs)
