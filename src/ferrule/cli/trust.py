"""`ferrule trust`."""

from argparse import Namespace

import ferrule.support.home as home
from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError


def trust(options: Namespace, terminal: Terminal) -> int:
    folder = home.expand_user(options.folder).resolve()
    if options.remove:
        home.distrust(folder)
        terminal.answer(f"{folder} is no longer trusted.")
        return 0
    if not folder.is_dir():
        raise ConfigError(f"There is no folder {folder}.")
    home.trust(folder)
    terminal.answer(f"{folder} is trusted: its settings and AGENTS.md are read, and its tools run with your rights.")
    return 0
