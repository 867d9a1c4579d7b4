"""Give the terminal to another program until it ends, as a shell does."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError

_TYPED = ("SIGINT", "SIGQUIT", "SIGBREAK")
_SENT = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


@contextmanager
def holding_output(terminal: Terminal) -> Iterator[int]:
    """Whatever this process writes, the engine's C code too, is shown afterwards. Yields the real standard error."""
    terminal.end_line()
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb", buffering=0) as real:
        for number in (1, 2):
            os.dup2(held.fileno(), number)
        try:
            yield real.fileno()
        finally:
            sys.stderr.flush()
            for number in (1, 2):
                os.dup2(real.fileno(), number)
            held.seek(0)
            with suppress(OSError):  # the terminal has hung up
                shutil.copyfileobj(held, real)


def run(command: list[str], variables: Mapping[str, str], out: int, err: int) -> int:
    """Its exit status, or 128 plus the signal that ended it. Until then, no signal that can be caught ends us."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        elif not (signal.Signals(number).name in _TYPED and _has_keyboard()):  # else it got that one as we did
            with suppress(ProcessLookupError):
                os.kill(child.pid, number)

    with ExitStack() as stack:
        for number in (getattr(signal, name) for name in (*_TYPED, *_SENT) if hasattr(signal, name)):
            if signal.getsignal(number) != signal.SIG_IGN:  # what `nohup` ignores, the child must ignore too
                stack.callback(signal.signal, number, signal.signal(number, pass_on))
        try:
            child = subprocess.Popen(command, env=variables, stdout=out, stderr=err)
        except OSError as error:
            raise ConfigError(f"Cannot run {command[0]}: {error.strerror}. Install it again.") from None
        for number in early:
            os.kill(child.pid, number)
        status = _wait(child)
    return status if status >= 0 else 128 - status


def _wait(child: subprocess.Popen[bytes]) -> int:
    if sys.platform == "win32":
        return child.wait()
    while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
        if _has_keyboard():  # it read Ctrl-Z as a key and stopped only itself, but the shell waits for us
            os.killpg(0, signal.SIGTSTP)
    child.returncode = os.waitstatus_to_exitcode(status)
    return child.returncode


def _has_keyboard() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
