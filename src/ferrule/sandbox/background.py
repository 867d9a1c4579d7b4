"""Commands that go on after their call. Each has a thread, which reads its output and looks after its sandbox."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.support.places import is_in_package

if TYPE_CHECKING:
    from ferrule.sandbox.enclosure import Enclosure
    from ferrule.sandbox.layout import Layout
    from ferrule.sandbox.process import Process

CHECK_SECONDS = 1.0
_TURN_SECONDS = 0.02
_confined: dict[Job, Layout] = {}
"""The jobs that are running in a sandbox, whichever session or toolset started them."""


class Job:
    def __init__(
        self, enclosing: AbstractContextManager[Enclosure], start: Callable[[Enclosure], Process], seconds: float
    ) -> None:
        """Returns once the command has started, and raises what kept it from starting."""
        self.seconds, self.is_late, self.stopped = seconds, False, ""
        """`stopped` says why it was ended early."""
        self.ended = threading.Event()
        self._turn, self._started = threading.Lock(), threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._work, args=(enclosing, start), name="ferrule-job", daemon=True)
        self._thread.start()
        self._started.wait()
        if self._failure:
            raise self._failure

    def take(self) -> tuple[str, list[str]]:
        """The output and the notes that have come since the last time."""
        with self._turn:
            output, notes = self.process.take()
            notes, self.enclosure.notes = notes + self.enclosure.notes, []
            return output, notes

    def stop(self, why: str) -> None:
        if not self.ended.is_set():
            self.stopped = self.stopped or why
            self.process.stop()
            if threading.current_thread() is not self._thread:  # a finalizer can run in any thread
                self.ended.wait()

    @contextmanager
    def paused(self, layout: Layout, *, writing: bool) -> Iterator[None]:
        with self._turn:
            if self.process.has_ended:
                yield
                return
            self.process.pause()
            if writing:
                self.enclosure.sweep()
            try:
                yield
            finally:
                if writing:  # what is new now has been approved
                    fresh = self.enclosure.planner.lay_out(layout.workspace)
                    layout.known_code |= fresh.known_code
                    self._stop_for(_uncovered(layout, fresh) or self._exposed(layout, fresh))
                if not self.stopped:
                    self.process.resume()

    def _work(self, enclosing: AbstractContextManager[Enclosure], start: Callable[[Enclosure], Process]) -> None:
        try:
            with enclosing as self.enclosure:
                self.process = start(self.enclosure)
                try:
                    self._follow(self.enclosure.layout)
                finally:
                    with self._turn, closing(self.process):
                        _confined.pop(self, None)
        except Exception as error:
            if self._started.is_set():
                raise
            self._failure = error
        finally:
            self.ended.set()
            self._started.set()

    def _follow(self, layout: Layout | None) -> None:
        if layout:
            self._guarded, _confined[self] = layout.guarded(), layout
        self._started.set()
        deadline, due = time.monotonic() + self.seconds, time.monotonic() + CHECK_SECONDS
        while not self.process.has_ended:
            if (now := time.monotonic()) >= deadline:
                self.is_late = True
                return
            with self._turn:
                if layout and now >= due:
                    self.process.check()
                    self.enclosure.sweep()
                    self._stop_for(self._exposed(layout, self.enclosure.planner.lay_out(layout.workspace)))
                    due = now + max(CHECK_SECONDS, 20 * (time.monotonic() - now))  # a large workspace takes a while
                self.process.wait(seconds=_TURN_SECONDS)
            time.sleep(0.001)  # or nobody else would get a turn

    def _exposed(self, layout: Layout, fresh: Layout) -> list[Path]:
        """The key files that are new, and what has lost its mount since it was replaced from outside."""
        now = fresh.guarded()
        new = [path for path in fresh.hidden_keys() if path not in layout.mounts and not is_in_package(path)]
        return new + [path for path in self._guarded if now.get(path, self._guarded[path]) != self._guarded[path]]

    def _stop_for(self, paths: list[Path]) -> None:
        if paths and not self.stopped:
            self.stopped = _outdated(paths[0])
            self.process.stop()


@contextmanager
def paused(workspace: Path, *, writing: bool) -> Iterator[None]:
    """For a file tool: a command that went on could swap a path for a link just after it was checked."""
    with ExitStack() as stack:
        for job, layout in _confined.copy().items():
            if layout.root_of(real := workspace.resolve()) or layout.workspace.is_relative_to(real):
                stack.enter_context(job.paused(layout, writing=writing))
        yield


def stop_outdated(fresh: Layout) -> bool:
    """Stop the jobs that could swap a path for a link while this layout mounts it. Says whether there was one."""
    outdated = {job: paths[0] for job, layout in _confined.copy().items() if (paths := _uncovered(layout, fresh))}
    for job, path in outdated.items():
        job.stop(_outdated(path))
    return bool(outdated)


def _uncovered(layout: Layout, fresh: Layout) -> list[Path]:
    from ferrule.sandbox.bubblewrap import Access

    new = (path for path, access in fresh.mounts.items() if access is not Access.HIDDEN and path not in layout.mounts)
    return [path for path in new if layout.access(path) is Access.WRITE]


def _outdated(path: Path) -> str:
    return f"It was stopped, since its sandbox does not cover {path}, which is new or replaced. Start it again."
