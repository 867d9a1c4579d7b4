"""Decide which environment variables a file's process, and uv, may see."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from ferrule.models.providers import PROVIDERS
from ferrule.support import key_shapes, redaction

_OF_OUR_PYTHON = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME", "PYTHONPATH", "UV_PYTHON")


def for_tool(sources: Iterable[Path]) -> dict[str, str]:
    """A variable that holds a key goes along only if one of these files names it."""
    return _without_keys(_found_in(sources, rb"\w+").__contains__)


def quoted_in(sources: Iterable[Path]) -> dict[str, str]:
    """The variables that these files may read, and that may therefore decide which tools they define."""
    return {name: os.environ[name] for name in _found_in(sources, rb"""["'](\w\w+)["']""") if name in os.environ}


def for_uv() -> dict[str, str]:
    """Building a package runs its author's code, so the only keys are those of uv's own indexes."""
    return {"UV_SYSTEM_CERTS": "true"} | _without_keys(lambda name: name.startswith("UV_"))


def _found_in(sources: Iterable[Path], pattern: bytes) -> set[str]:
    found: set[str] = set()
    for path in sources:
        with suppress(OSError):
            found.update(map(os.fsdecode, re.findall(pattern, path.read_bytes())))
    return found


def _without_keys(is_needed: Callable[[str], bool]) -> dict[str, str]:
    names = {"FERRULE_API_KEY", *(name for provider in PROVIDERS.values() for name in provider.key_variables)}
    of_providers = {*redaction.provider_keys, *(os.environ.get(name, "").strip() for name in names)}
    keys = redaction.secrets(*filterfalse(key_shapes.is_placeholder, of_providers))
    never = [key for key in keys if key in of_providers]
    return {
        name: value
        for name, value in os.environ.items()
        if name not in names and name not in _OF_OUR_PYTHON
        if not any(key in value for key in (never if is_needed(name) or name.lower().endswith("_proxy") else keys))
    }
