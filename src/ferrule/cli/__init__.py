"""The `ferrule` command: parse the arguments, run one command, and turn its failure into a line and a status."""

from __future__ import annotations

import atexit
import logging
import os
import sys
import threading
from importlib import import_module
from typing import NoReturn

from ferrule.cli.parser import parse
from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError, FerruleError
from ferrule.redaction import describe
from ferrule.tracing import export_from_environment

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


def main() -> NoReturn:
    options = parse(sys.argv[1:])
    terminal = Terminal.take_over(debug=options.debug)
    module, _, function = options.command.partition(":")
    try:
        with export_from_environment():
            status = getattr(import_module(f"ferrule.cli.{module}"), function)(options, terminal)
    except KeyboardInterrupt:
        terminal.note("Interrupted.")
        status = INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os._exit(FAILED)
    except Exception as error:
        logging.getLogger("ferrule").debug("The command failed", exc_info=True)
        expected = isinstance(error, FerruleError)
        terminal.error(str(error) if expected else f"{describe(error)}. --debug shows where.")
        status = WRONG_USAGE if isinstance(error, ConfigError) else FAILED
    _exit(status)


def _exit(status: int) -> NoReturn:
    """Python joins threads before it runs exit handlers, and an abandoned tool may have left one that never ends."""

    def give_up() -> None:
        atexit._run_exitfuncs()
        os._exit(status)

    timer = threading.Timer(0.5, give_up)
    timer.daemon = True
    timer.start()
    atexit.register(timer.cancel)
    sys.exit(status)
