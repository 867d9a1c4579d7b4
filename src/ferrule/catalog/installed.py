"""What installed packages add, through the entry point groups `ferrule.tools` and `ferrule.models`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import chdir
from typing import Any

from ferrule.support.packages import install_remedy
from ferrule.support.printing import redirected
from ferrule.support.redaction import describe
from ferrule.tools.toolset import Unavailable

log = logging.getLogger("ferrule")


def load_entry_points(group: str, convert: Callable[[str, str, Any], Any]) -> Iterator[Any]:
    """What `convert(name, source, value)` makes of each, or an `Unavailable`."""
    from importlib.metadata import entry_points

    for point in sorted(entry_points(group=group), key=lambda point: point.name):
        source = f"package {point.dist.name}" if point.dist else point.value
        try:
            with chdir("."), redirected(lambda line: log.debug("%s", line)):
                loaded = convert(point.name, source, point.load())
        except (Exception, SystemExit) as error:  # someone else's code
            remedy = install_remedy(error) or f"Upgrade or uninstall the {source}."
            loaded = Unavailable(point.name, f"{point.value} failed with {describe(error)}\n{remedy}", source)
        yield loaded
