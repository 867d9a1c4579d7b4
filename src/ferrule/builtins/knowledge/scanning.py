"""Find the documents under some paths, without opening one."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ferrule.errors import ConfigError
from ferrule.support.home import home
from ferrule.support.places import SECRET_NAME, is_within, real

KINDS = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), "markdown"),
    **dict.fromkeys((".txt", ".text", ".rst"), "text"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods"), "table"),
    ".pdf": "pdf",
    ".docx": "word",
}
READABLE = "Markdown, text, HTML, PDF, CSV, Excel (.xlsx) and Word (.docx) files"
_PACKAGES = ("node_modules", "site-packages")
_UNSEEN = (".", "~$")  # Word and Excel keep a `~$` file beside each open document


def suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()  # noqa: PTH122 (a Path for each file would double the time of a scan)


def is_under(path: str, roots: Iterable[str]) -> bool:
    return any(path == root or path.startswith(root.rstrip(os.sep) + os.sep) for root in roots)


def checked_root(given: str) -> str:
    """The real path of a file or folder that the user named."""
    path = real(given, Path.cwd())
    if not given.strip() or not os.path.exists(path):  # noqa: PTH110 (this one never raises)
        raise ConfigError(f"There is no file or folder {given!r}.")
    if any(map(SECRET_NAME.fullmatch, path.parts)) or is_within(path, home().resolve()):
        raise ConfigError(f"{path} may hold keys, so it is never indexed. Keep the documents elsewhere.")
    if not path.is_dir():
        if path.name.startswith(_UNSEEN):
            raise ConfigError(f"{path} is hidden, so it is never indexed. Rename it.")
        if not path.is_file() or suffix(path.name) not in KINDS:
            raise ConfigError(f"{path} cannot be indexed. Give {READABLE}, or folders of them.")
    return str(path)


class Scan:
    """Links are not followed: one that stays inside would give a document twice, and any other may lead anywhere."""

    def __init__(self, roots: Sequence[str]) -> None:
        self.stamps: dict[str, str] = {}
        """For each document, something that changes when it does."""
        self.unreachable: dict[str, str] = {}
        """Paths that could not be looked at, and why. They may still hold their documents."""
        self.links: dict[str, str] = {}
        """Links to documents or folders elsewhere, and where they lead."""
        self.other_types: Counter[str] = Counter()
        self.excluded: Counter[str] = Counter()
        """The names of what is hidden, named like a key, or a folder of packages."""
        self._roots, self._home = roots, str(home().resolve())
        self._folders: list[str] = []
        for root in roots:
            self._take_root(root)
        while self._folders:
            self._take_folder(self._folders.pop())

    def _take_root(self, root: str) -> None:
        try:
            if Path(root).is_dir():
                self._folders.append(root)
            else:
                self._take_file(root, Path(root).stat())
        except OSError as error:
            self.unreachable[root] = error.strerror or str(error)

    def _take_folder(self, folder: str) -> None:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if not (entry.name.startswith(_UNSEEN) or SECRET_NAME.fullmatch(entry.name)):
                        self._take(entry)
                    elif entry.path not in self._roots:
                        self.excluded[entry.name] += 1
        except OSError as error:
            self.unreachable[folder] = error.strerror or str(error)

    def _take(self, entry: os.DirEntry[str]) -> None:
        if entry.is_symlink():
            target = os.path.realpath(entry.path)
            is_wanted = suffix(entry.name) in KINDS or os.path.isdir(target)  # noqa: PTH112
            if is_wanted and not is_under(target, self._roots):
                self.links[entry.path] = target
        elif entry.is_dir():
            if entry.path in self._roots:
                return
            if entry.name in _PACKAGES or entry.path == self._home:
                self.excluded[entry.name] += 1
            else:
                self._folders.append(entry.path)
        elif (ending := suffix(entry.name)) not in KINDS:
            self.other_types[ending or "no ending"] += 1
        elif entry.is_file():
            self._take_file(entry.path, entry.stat())

    def _take_file(self, path: str, status: os.stat_result) -> None:
        # Copying and unpacking can set the time of the last edit, but not that of the last change.
        self.stamps[path] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
