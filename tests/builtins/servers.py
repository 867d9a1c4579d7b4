"""Run a real server program for the length of a fixture."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.helpers import unavailable


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    return found or unavailable(f"{name} is not installed")


@contextmanager
def serving(command, folder, probe, stop_signal, **options):
    """`probe` raises until the server is ready."""
    log = folder / "server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=output, **options) as process,
    ):
        try:
            deadline = time.monotonic() + 90
            while True:
                try:
                    probe()
                    break
                except Exception as error:
                    if process.poll() is not None or time.monotonic() > deadline:
                        pytest.fail(f"{command[0]} did not start: {error}\n{log.read_text()}")
                    time.sleep(0.1)
            yield
        finally:
            process.send_signal(stop_signal)
