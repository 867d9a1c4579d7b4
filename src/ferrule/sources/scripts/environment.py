"""Build the environment that a file's `# /// script` block asks for."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path

from ferrule.errors import ConfigError


def has_block(path: Path) -> bool:
    try:
        return bool(re.search(r"(?m)^# /// script\s*$", path.read_text("utf-8-sig", "replace")))
    except OSError:  # loading it says why
        return False


def sync(path: Path) -> None:
    """Install the file's dependencies. Blocks, and raises a `ConfigError` with the remedy."""
    from uv import find_uv_bin

    done = subprocess.run([find_uv_bin(), "sync", "--script", path], capture_output=True, text=True, check=False)
    if done.returncode:
        raise ConfigError(f"The dependencies of {path} could not be installed. Correct its block.\n{done.stderr}")
