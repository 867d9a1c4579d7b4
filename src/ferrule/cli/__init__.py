"""The `ferrule` command: parse the arguments, run one command, and turn its failure into a line and a status."""

from __future__ import annotations

import atexit
import logging
import os
import sys
import threading
from contextlib import redirect_stdout
from importlib import import_module
from typing import NoReturn

from ferrule.cli.parser import parse
from ferrule.cli.streams import OutputLost, take_standard_output
from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError, FerruleError
from ferrule.runtime.tracing import export_from_environment
from ferrule.support.redaction import describe

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


def main() -> NoReturn:
    terminal = Terminal(take_standard_output(), sys.stderr)
    try:
        status = _run_command(terminal)
    except KeyboardInterrupt:
        terminal.note("Interrupted.")
        status = INTERRUPTED
    except Exception as error:
        logging.getLogger("ferrule").debug("The command failed", exc_info=True)
        if not (lost := OutputLost.within(error)):
            terminal.error(
                str(error) if isinstance(error, FerruleError) else f"{describe(error)}. --debug shows where."
            )
        elif not lost.reader_left:  # `head` has had enough, which needs no remark
            terminal.error(str(lost))
        status = WRONG_USAGE if isinstance(error, ConfigError) else FAILED
    _exit(status)


def _run_command(terminal: Terminal) -> int:
    with redirect_stdout(terminal.out):  # for the help and the version
        options = parse(sys.argv[1:])
    module, _, function = options.command.partition(":")
    terminal.show_logs(debug=options.debug, is_server=module in ("serve", "mcp", "worker"))
    with export_from_environment():
        status: int = getattr(import_module(f"ferrule.cli.{module}"), function)(options, terminal)
    return status


def _exit(status: int) -> NoReturn:
    """Python joins threads before it runs exit handlers, and an abandoned tool may have left one that never ends."""

    def give_up() -> None:
        atexit._run_exitfuncs()  # noqa: SLF001
        os._exit(status)

    timer = threading.Timer(0.5, give_up)
    timer.daemon = True
    timer.start()
    atexit.register(timer.cancel)
    sys.exit(status)
