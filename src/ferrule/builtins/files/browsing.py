"""List, find and search. Each stops as soon as its page is full, and says what it left out."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from ferrule.builtins.files.disk import open_file
from ferrule.builtins.files.guard import Guard
from ferrule.builtins.files.reading import PAGE_CHARS
from ferrule.errors import ToolError
from ferrule.support import places
from ferrule.support.text import as_text, printable

SKIPPED = {".git", ".hg", ".svn", "node_modules", ".venv", "venv", "__pycache__", ".tox", ".nox", ".cache"}
SKIPPED |= {".mypy_cache", ".pytest_cache", ".ruff_cache", ".ipynb_checkpoints"}
MAX_SECONDS = 30
_LINE_BYTES = 400
_BLOCK_CHARS = 1 << 16
_LONGEST_LINE = 1 << 20  # a longer one is searched in pieces


class Browser:
    """Serves one call. `root` is a real path that the call may read."""

    def __init__(self, guard: Guard, root: Path) -> None:
        self._guard, self._root = guard, root
        self._left_out: dict[str, list[Path]] = {}
        self._deadline = time.monotonic() + MAX_SECONDS
        self._gave_up = False

    def listing(self) -> Iterator[str]:
        for entry in _entries(self._root):
            name = printable(entry.name)
            if entry.is_symlink():
                yield f"{name} -> {printable(str(Path(entry).readlink()))}"
            elif entry.is_dir():
                yield f"{name}/"
            else:
                yield f"{name} ({entry.stat().st_size:,} bytes)" if entry.is_file() else f"{name} (not a regular file)"

    def names(self, fits: Callable[[str], bool]) -> Iterator[str]:
        return map(self._guard.shown, self._files(fits))

    def matches(self, expression: Any, fits: Callable[[str], bool]) -> Iterator[str]:
        is_one_file = not self._root.is_dir()
        for path in self._files(fits):
            if not is_one_file and (why := self._why_closed(path)):
                self._leave_out(why, path)
                continue
            try:
                with open_file(path) as file:
                    if not (text := as_text(file)):
                        self._leave_out("binary files", path)
                        continue
                    with text:
                        for number, line in self._lines(text, expression):
                            yield f"{self._guard.shown(path)}:{number}: {line}"
            except (OSError, ToolError):
                if is_one_file:
                    raise
                self._leave_out("what could not be read", path)

    def page(self, results: Iterable[str], offset: int, limit: int, nothing: str) -> str:
        lines: list[str] = []
        room = PAGE_CHARS - 2000
        for result in islice(results, offset - 1, None):
            room -= len(result) + 1
            if room < 0 or 0 < limit == len(lines):
                lines.append(f"[There are more. Next page: offset={offset + len(lines)}]")
                break
            lines.append(result)
        lines = lines or [nothing if offset == 1 else f"There are fewer than {offset} results."]
        for why, paths in self._left_out.items():
            names = ", ".join(self._guard.shown(path)[-100:] for path in paths[:3])
            lines.append(f"[Skipped {why}: {names}{f' and {len(paths) - 3:,} more' if len(paths) > 3 else ''}]")
        if self._gave_up:
            lines.append(f"[Stopped after {MAX_SECONDS} s, so there may be more. Give a narrower path.]")
        return "\n".join(lines)

    def _files(self, fits: Callable[[str], bool]) -> Iterator[Path]:
        """In a fixed order, so that pages join up. Links to folders are not followed."""
        if not self._root.is_dir():
            self._root.stat()
            yield from [self._root] if fits(self._root.name) else []
            return
        pending = [(self._root, "")]
        while pending and self._has_time():
            folder, prefix = pending.pop()
            try:
                entries = _entries(folder)
            except OSError:
                self._leave_out("what could not be read", folder)
                continue
            below = []
            for entry in entries:
                if not os.path.isdir(entry):  # noqa: PTH112 - the others raise for a loop of links
                    if self._has_time() and fits(prefix + entry.name):
                        yield folder / entry.name
                elif self._may_enter(path := folder / entry.name):
                    below.append((path, f"{prefix}{entry.name}/"))
            pending += reversed(below)

    def _may_enter(self, folder: Path) -> bool:
        if folder.name in SKIPPED or self._guard.is_secret(folder) or places.real(folder, self._root) != folder:
            self._leave_out("folders, unless given as path", folder)
            return False
        return True

    def _why_closed(self, path: Path) -> str | None:
        target = places.real(path, self._root) if path.is_symlink() else path
        if self._guard.is_secret(path) or (target is not path and self._guard.is_secret(target)):
            return "files that may hold secrets"
        if target is not path and not (places.is_within(target, self._root) or self._guard.is_readable(target)):
            return "links that lead outside"
        return None

    def _lines(self, text: TextIO, expression: Any) -> Iterator[tuple[int, str]]:
        number = 1
        while self._has_time() and (block := (text.read(_BLOCK_CHARS) + text.readline(_LONGEST_LINE)).encode()):
            done = 0
            last = len(block) - block.endswith(b"\n")
            while done <= last and self._has_time() and (found := expression.search(block, done, last)):
                at = found.start()
                start = block.rfind(b"\n", 0, at) + 1
                end = last if (newline := block.find(b"\n", at)) < 0 else newline
                number += block.count(b"\n", done, start)
                yield number, _excerpt(block[start:end], at - start)
                number += newline >= 0
                done = end + 1
            number += block.count(b"\n", done)

    def _has_time(self) -> bool:
        self._gave_up = time.monotonic() > self._deadline
        return not self._gave_up

    def _leave_out(self, why: str, path: Path) -> None:
        self._left_out.setdefault(why, []).append(path)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)


def _excerpt(line: bytes, match: int) -> str:
    start = max(min(match - _LINE_BYTES // 4, len(line) - _LINE_BYTES), 0)
    end = start + _LINE_BYTES
    return "…" * (start > 0) + line[start:end].decode(errors="ignore") + "…" * (end < len(line))
