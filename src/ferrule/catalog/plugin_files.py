"""Run users' files one after another, so that one which fails, exits or hangs costs only itself."""

from __future__ import annotations

import ctypes
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Generic, TypeVar

from ferrule.errors import ConfigError
from ferrule.sources.python_file import failure_in
from ferrule.support.printing import redirected
from ferrule.support.redaction import redact

T = TypeVar("T")

log = logging.getLogger("ferrule")

_NO_PLUGIN = ("_", ".", "test_", "conftest.py")


def python_files(folder: Path) -> list[Path]:
    """A name that begins with `_` or `.` marks a file that is no plugin, and so do the names of pytest's files."""
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 - several times quicker, and this runs between steps
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [folder / name for name in names if (low := name.lower()).endswith(".py") and not low.startswith(_NO_PLUGIN)]


def load_each(paths: Sequence[Path], load: Callable[[Path], T], timeout: float) -> list[T | ConfigError]:
    """Blocks. Each file has `timeout` seconds."""
    results: list[T | ConfigError] = []
    while len(results) < len(paths):
        worker = _Worker(paths[len(results) :], load)
        with chdir(worker.folder):  # back again, also after a file that moved and then hung
            worker.start()
            while worker.is_alive() and (left := worker.began + timeout - time.monotonic()) > 0:
                worker.join(left)
            results += worker.abandon(timeout)
    return results


class _Worker(threading.Thread, Generic[T]):
    def __init__(self, paths: Sequence[Path], load: Callable[[Path], T]) -> None:
        super().__init__(name="ferrule-loader", daemon=True)
        self.began, self.folder = time.monotonic(), Path.cwd()
        self._paths, self._load = paths, load
        self._results: list[T | ConfigError] = []
        self._abandoned = False

    def run(self) -> None:
        with redirected(lambda line: log.debug("%s", line)):
            for path in self._paths:
                if self._abandoned:
                    return
                log.debug("Loading %s", path)  # the only trace of a file that ends the process
                try:
                    os.chdir(self.folder)  # the last file may have moved
                    result: T | ConfigError = self._load(path)
                except BaseException as error:  # the user's code
                    result = (
                        error if isinstance(error, ConfigError) and str(path) in str(error) else failure_in(path, error)
                    )
                self.began = time.monotonic()
                self._results.append(result)

    def abandon(self, timeout: float) -> list[T | ConfigError]:
        """The results so far, and one for the file that is stuck, if any is."""
        self._abandoned = True
        results, frame = list(self._results), sys._current_frames().get(self.ident or 0)  # noqa: SLF001
        if len(results) == len(self._paths):
            return results
        path = self._paths[len(results)]
        own = [entry for entry in traceback.extract_stack(frame) if entry.filename == str(path)] if frame else []
        place = f"{path}, line {own[-1].lineno}" if own else str(path)
        lines = [f"{place}: still loading after {timeout:g} s.", *(f"    {redact(one.line or '')}" for one in own[-1:])]
        lines.append("Move slow work into the tool's function, or raise the limit load_timeout.")
        # An endless loop would otherwise go on taking half of the interpreter's time.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(SystemExit))
        return [*results, ConfigError("\n".join(lines))]
