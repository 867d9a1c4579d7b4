"""The `ferrule` command: parse the arguments, run one command, and turn its failure into a line and a status."""

from __future__ import annotations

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

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


def main() -> NoReturn:
    options = parse(sys.argv[1:])
    terminal = Terminal.take_over(debug=options.debug)
    module, _, function = options.command.partition(":")
    try:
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
    if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.current_thread()):
        # Python would wait for a thread that an abandoned tool left behind.
        timer = threading.Timer(1, os._exit, [status])
        timer.daemon = True
        timer.start()
    sys.exit(status)
