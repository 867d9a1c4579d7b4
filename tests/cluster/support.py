"""A real Temporal server and real workers, each a process on this machine."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.helpers import free_port, unavailable

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ferrule-ci")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


class Temporal:
    """The development server. Its database is a file, so it remembers across `restart`."""

    def __init__(self, folder):
        self._program = shutil.which("temporal") or shutil.which("temporal", path=_CACHE / "temporal" / "bin")
        if not self._program:
            unavailable("needs the Temporal CLI: conda-forge's temporalio-cli")
        self._folder, self._port = Path(folder), free_port()
        self.address = f"127.0.0.1:{self._port}"

    def start(self):
        command = [self._program, "server", "start-dev", "--ip", "127.0.0.1", "--port", str(self._port), "--headless"]
        command += ["--db-filename", self._folder / "temporal.db", "--log-level", "error"]
        command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        environment = {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "HOME": str(self._folder)}
        with (self._folder / "temporal.log").open("ab") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        wait_until(self._listens)
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def _listens(self):
        assert self.process.poll() is None, (self._folder / "temporal.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


class Workers:
    """Each is `ferrule worker` in `folder`, with this process's environment. Its output is in its `log`."""

    def __init__(self, address, folder):
        self._address, self._folder, self.all = address, Path(folder), []

    def start(self, *flags, count=1, env=None):
        """One ready process, or a list if `count` is more."""
        started = [self._spawn(flags, env or {}) for _ in range(count)]
        for one in started:
            wait_until(lambda one=one: "Ready:" in one.log.read_text() or one.poll() is not None, 60)
            assert one.poll() is None, one.log.read_text()
        return started if count > 1 else started[0]

    def stop(self):
        for one in self.all:
            one.send_signal(signal.SIGKILL)
            one.wait()

    def _spawn(self, flags, env):
        command = [sys.executable, "-m", "ferrule", "worker", "--temporal", self._address, *map(str, flags)]
        path = self._folder / f"worker-{len(self.all)}.log"
        with path.open("wb") as log:
            process = subprocess.Popen(
                command, cwd=self._folder, env=os.environ | env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        process.log = path
        self.all.append(process)
        return process


def act(name, until=""):
    """A step for the model in `plugins`."""
    return ["act", {"name": name, "until": until}]


def script(*steps):
    return json.dumps(steps)


def effects():
    return Path("effects").read_text().splitlines() if Path("effects").exists() else []


async def until(condition):
    return await asyncio.to_thread(wait_until, condition)


async def pid_in(name):
    return int(await until(lambda: Path(name).exists() and Path(name).read_text()))


def handle_of(cluster, id):
    return cluster._dispatch._client.get_workflow_handle(f"ferrule-{id}{cluster._dispatch.ledger.tag}")


def states(cluster):
    with cluster.store.connection() as connection:
        return [state for (state,) in connection.execute("SELECT state FROM ferrule_jobs ORDER BY updated")]
