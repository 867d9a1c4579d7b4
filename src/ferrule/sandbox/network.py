"""A network with nothing but `localhost`, in which one session's commands can reach its background commands."""

from __future__ import annotations

import os
import subprocess
import weakref
from contextlib import suppress

from ferrule.sandbox.bubblewrap import bash, probe


class Loopback:
    """No process keeps it alive, only `descriptor`. If that is None, each command has a network of its own."""

    def __init__(self) -> None:
        self.descriptor: int | None = None
        command = [probe().program, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/"]
        command += [bash(), "--norc", "-c", "echo $$; read"]
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        with (
            suppress(OSError, ValueError),
            subprocess.Popen(command, env={}, cwd="/", stdin=pipe, stdout=pipe, stderr=quiet) as maker,
        ):
            assert maker.stdout
            self.descriptor = os.open(f"/proc/{int(maker.stdout.readline())}/ns/net", os.O_RDONLY)
            weakref.finalize(self, os.close, self.descriptor)
