"""Run a server, and end its whole process group when it or ferrule ends: `guard.py FERRULE_PID COMMAND...`.

This is a program, started as the leader of a new group. Linux's own parent-death signal would not do: it reaches only
the direct child, which is often npx or sh.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

POLL_SECONDS = 0.2
GRACE_SECONDS = 0.5
CANNOT_START = "cannot start the program"


def guard(parent: int, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # the server would inherit SIG_IGN, but not a handler
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"{CANNOT_START} {command[0]}: {error.strerror}")
    os.close(0)  # each side must see the other's end of the pipes close
    os.close(1)
    waiter = threading.Thread(target=server.wait)
    waiter.start()
    while waiter.is_alive() and os.getppid() == parent:
        waiter.join(POLL_SECONDS)
    waiter.join(GRACE_SECONDS)  # its input has ended, which is enough for most
    os.killpg(os.getpid(), signal.SIGTERM)
    waiter.join(GRACE_SECONDS)
    if server.returncode:
        with suppress(OSError):
            os.write(2, f"\n(exit status {server.returncode})\n".encode())
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    guard(int(sys.argv[1]), sys.argv[2:])
