"""The processes that descend from this one."""

import os
import signal
import sys
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_PAGE = os.sysconf("SC_PAGE_SIZE")


class Member:
    def __init__(self, pid: int) -> None:
        with open(f"/proc/{pid}/stat", "rb") as file:  # noqa: PTH123
            fields = file.read().rpartition(b")")[2].split()
        self.pid, self.parent, self.threads = pid, int(fields[1]), int(fields[17])
        self.born, self.resident = int(fields[19]), int(fields[21]) * _PAGE

    def share(self) -> int:
        """Its memory, with pages that it shares divided among their users. This is slower to read."""
        with suppress(OSError, IndexError), open(f"/proc/{self.pid}/smaps_rollup", "rb") as file:  # noqa: PTH123
            return int(file.read().partition(b"\nPss:")[2].split()[0]) * 1024
        return self.resident


class Family:
    """On Linux it includes daemons. Elsewhere only the command's process group is known."""

    def __init__(self, command: list[str], variables: dict[str, str], wrappers: int) -> None:
        if sys.platform == "linux":
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        usual = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT)
        self._first = os.posix_spawn(command[0], command, variables, setpgroup=0, setsigdef=usual)
        self._wrappers = wrappers
        self._strangers: set[int] = set()
        self.status: int | None = None

    def members(self) -> list[Member]:
        """Parents come before their children, and elder children before younger ones."""
        pids = {int(name) for name in os.listdir("/proc") if name.isdigit()} if sys.platform == "linux" else set()  # noqa: PTH208
        self._strangers &= pids
        children: dict[int, list[Member]] = {}
        for pid in pids - self._strangers - {os.getpid()}:
            with suppress(OSError, IndexError):
                member = Member(pid)
                children.setdefault(member.parent, []).append(member)
        strangers = [0, *self._strangers]
        for pid in strangers:
            strangers += [member.pid for member in children.pop(pid, ())]
        self._strangers = set(strangers)
        found = children.pop(os.getpid(), [])
        found.sort(key=lambda member: member.pid != self._first)
        for member in found:
            found += sorted(children.pop(member.pid, ()), key=lambda child: (child.born, child.pid))
        return found

    def excess(self, processes: int, memory: int) -> str | None:
        members = self.members()[self._wrappers :]
        if sum(member.threads for member in members) > processes:
            return "processes"
        if sum(member.resident for member in members) > memory and sum(map(Member.share, members)) > memory:
            return "memory"
        return None

    def signal(self, number: int) -> None:
        if self.status is None or sys.platform != "linux":
            _send(-self._first, number)
        for member in self.members():
            _send(member.pid, number)

    def interrupt(self) -> None:
        """Ctrl-C for the command, and the end for what it has started."""
        pids = [member.pid for member in self.members()[self._wrappers :]] or [-self._first]
        _send(pids[0], signal.SIGINT)
        for pid in pids[1:]:
            _send(pid, signal.SIGKILL)

    def reap(self) -> bool:
        """Note the command's exit status, and say whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._first:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self.status = code if code >= 0 else 128 - code
        except ChildProcessError:
            return False
        return True


def _send(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
