"""Run one command, hold it to its limits, and end all that it started when it or ferrule ends.

ferrule writes the job to the control socket as a line of JSON, and later single letters. Each answer is a line of JSON.
bubblewrap's --die-with-parent alone would not do: it follows the thread that started it, and cleans nothing up.
"""

import json
import os
import select
import signal
import time
from contextlib import suppress
from typing import Any

from .family import Family
from .names import StandIns, Watch

INTERRUPT, PAUSE, RESUME, CHECK = b"i", b"p", b"r", b"c"
POLL_SECONDS = 0.02
IDLE_SECONDS = 0.5
KILL_SECONDS = 5
_NS_GET_USERNS = 0xB701


def run(control: int, parent: int) -> None:
    os.set_inheritable(control, False)
    line = b""
    while not line.endswith(b"\n"):
        if not (more := os.read(control, 65536)):
            return
        line += more
    job = json.loads(line)
    stand_ins = StandIns(job["held"])
    try:
        report = _Guard(control, parent, job).run()
    except OSError as error:
        report = {"failure": error.strerror}
    finally:
        stand_ins.release()
    _answer(control, report)


class _Guard:
    def __init__(self, control: int, parent: int, job: dict[str, Any]) -> None:
        self._control, self._parent, self._job = control, parent, job
        self._woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        self._watched = job["watched"] + job["held"]
        self._watch = Watch(self._watched)
        self._is_paused = False
        if job["loopback"] is not None and _join(job["loopback"]):  # otherwise it keeps a network of its own
            job["command"].insert(job["command"].index("--unshare-all") + 1, "--share-net")
        self._family = Family(job["command"], job["variables"], job["wrappers"])
        for descriptor in job["passed"]:
            os.close(descriptor)
        _answer(control, {})

    def run(self) -> dict[str, Any]:
        family = self._family
        try:
            excess = self._supervise()
        finally:
            deadline = time.monotonic() + KILL_SECONDS
            while True:
                family.signal(signal.SIGKILL)
                if not family.reap() or time.monotonic() > deadline:
                    break
                time.sleep(0.002)
            notes = self._watch.undo()
        return {"status": family.status, "excess": excess, "notes": notes}

    def _supervise(self) -> str | None:
        """Until it is time to end. Returns the limit that was passed, if any."""
        family, limits, checked = self._family, self._job["limits"], time.monotonic()
        while family.reap() and family.status is None and os.getppid() == self._parent:
            wait = POLL_SECONDS if limits and not self._is_paused else IDLE_SECONDS
            ready = select.select([self._control, self._woken], [], [], wait)[0]
            if self._woken in ready and set(os.read(self._woken, 4096)) - {signal.SIGCHLD}:
                break
            if self._control in ready and not self._obey(os.read(self._control, 1)):
                break
            if limits and time.monotonic() - checked >= POLL_SECONDS:
                if excess := family.excess(**limits):
                    return excess
                checked = time.monotonic()
        return None

    def _obey(self, order: bytes) -> bool:
        if order == INTERRUPT:
            self._family.interrupt()
        elif order == PAUSE:
            self._is_paused = True
            self._family.signal(signal.SIGSTOP)
            _answer(self._control, {"notes": self._watch.undo()})
            self._watch = Watch([])
        elif order == CHECK:
            _answer(self._control, {"notes": self._watch.undo()})
        elif order == RESUME:
            self._is_paused, self._watch = False, Watch(self._watched)  # what changed meanwhile was the user's doing
            self._family.signal(signal.SIGCONT)
        return bool(order)


def _join(network: int) -> bool:
    """Move into a private network, by way of the user namespace that owns it."""
    import ctypes

    libc = ctypes.CDLL(None)
    owner: int = libc.ioctl(network, _NS_GET_USERNS)
    has_joined = owner >= 0 and libc.setns(owner, 0) == 0 and libc.setns(network, 0) == 0
    for descriptor in {network, owner} - {-1}:
        os.close(descriptor)
    return has_joined


def _answer(control: int, report: dict[str, Any]) -> None:
    with suppress(OSError):
        os.write(control, json.dumps(report).encode() + b"\n")
