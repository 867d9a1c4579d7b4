"""The user's folder of settings or the project's, and the changes to it. They are made together or not at all."""

from __future__ import annotations

import filecmp
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from ferrule.catalog.settings.folders import read_folders
from ferrule.cli.add.addition import FOLDERS, SECTIONS, Addition
from ferrule.errors import ConfigError
from ferrule.support.atomic import replace_file
from ferrule.support.home import PROJECT_FOLDER, home
from ferrule.support.text import BOM, encoding_of
from ferrule.support.yaml_file import Entry, Source, fold, parse, read
from ferrule.support.yaml_file.editing import with_entry, without_entry

LOCK_SECONDS = 30
NOT_COPIED = (".git", "__pycache__", PROJECT_FOLDER)


class Scope:
    def __init__(self, *, project: bool) -> None:
        self.root = Path.cwd() / PROJECT_FOLDER if project else home()
        self.config = self.root / "config.yaml"
        self._undo = ExitStack()

    def path_of(self, kind: str, name: str) -> Path:
        folder, suffix = FOLDERS[kind]
        return self.root / folder / f"{name}{suffix}"

    def entries(self, kind: str) -> list[tuple[str, Any]]:
        """A section's, in order and as they are written. A folder is named after its repository or itself."""
        content = read(self.config, Source("", self.root)) if kind in SECTIONS else None
        section = content and content.sort([SECTIONS[kind]])[0].get(SECTIONS[kind])
        if not section:
            return []
        if kind != "folder":
            return [(name, entry.plain()) for name, entry in section.mapping().items()]
        return [(_folder_name(item), item.plain()) for item in section.items()]

    @contextmanager
    def changing(self) -> Iterator[None]:
        """One process at a time. What the block has done is taken back if it raises, be it by Ctrl-C."""
        from filelock import FileLock, Timeout

        try:
            home().mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(home() / "settings.lock", timeout=LOCK_SECONDS), self._undo:
                yield
                self._undo.pop_all()
        except Timeout:
            raise ConfigError("Another ferrule is still changing the settings. Try again.") from None
        except OSError as error:
            where = error.filename or self.config
            raise ConfigError(f"{where} cannot be changed: {error.strerror or error}. Nothing was changed.") from None

    def add_entry(self, one: Addition) -> None:
        name = None if one.kind == "folder" else one.name
        entries = [value for _, value in self.entries(one.kind)]
        self._edit(one.kind, lambda text: with_entry(text, SECTIONS[one.kind], name, one.entry))
        written = [value for _, value in self.entries(one.kind)]
        self._check(one.kind, written[-1:] == [one.entry] and (written[:-1] == entries or name is None))

    def remove_entry(self, kind: str, index: int) -> None:
        entries = self.entries(kind)
        self._edit(kind, lambda text: without_entry(text, SECTIONS[kind], index))
        self._check(kind, self.entries(kind) == entries[:index] + entries[index + 1 :])
        if not (self.config.is_symlink() or self.config.stat().st_size):
            self.config.unlink()

    def copy(self, source: Path, target: Path, *, as_link: bool = False) -> None:
        self._make_room(target)
        if as_link:
            target.symlink_to(source)
        elif source.is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns(*NOT_COPIED), ignore_dangling_symlinks=True)
        else:
            shutil.copy(source, target)

    def move(self, source: Path, target: Path) -> None:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.move(source, target)
        self._undo.callback(shutil.move, target, source)

    def _make_room(self, target: Path) -> None:
        if os.path.lexists(target):
            raise ConfigError(f"{target} has appeared meanwhile. Run the command again.")
        for folder in [one for one in target.parents if not one.exists()][::-1]:
            folder.mkdir()
            self._undo.callback(remove_if_empty, folder)
        self._undo.callback(_delete, target)

    def _edit(self, kind: str, change: Callable[[str], str]) -> None:
        path = Path(os.path.realpath(self.config))
        if path.exists():
            old = path.read_bytes()
            self._undo.callback(_restore, path, old)
        else:
            old = b""
            self._make_room(path)
        encoding = encoding_of(old) or "utf-8"
        text = old.decode(encoding, "surrogateescape")
        body = text.removeprefix(BOM)
        try:
            edited = change(body)
            self._check(kind, _besides(kind, edited) == _besides(kind, body))
            data = (BOM * (body != text) + edited).encode(encoding, "surrogateescape")
        except (yaml.YAMLError, UnicodeError, ConfigError):
            raise self._too_intricate(kind) from None
        replace_file(path, data)

    def _check(self, kind: str, is_as_meant: bool) -> None:
        if not is_as_meant:
            raise self._too_intricate(kind)

    def _too_intricate(self, kind: str) -> ConfigError:
        remedy = "Save it as UTF-8 and write that section without anchors, or edit it yourself."
        return ConfigError(f"{self.config}: {SECTIONS[kind]} cannot be edited without harm to the rest. {remedy}")


def is_same_copy(source: Path, target: Path) -> bool:
    if not (source.is_dir() and target.is_dir()):
        return target.is_file() and filecmp.cmp(source, target, shallow=False)
    names, copied = ({one.name for one in top.iterdir() if one.exists()} - {*NOT_COPIED} for top in (source, target))
    return names == copied and all(is_same_copy(source / name, target / name) for name in names)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _folder_name(item: Entry) -> str:
    folders = read_folders(item)
    if len(folders) != 1:
        return ""
    path = folders[0].path
    return path.name.rpartition("-")[0] if folders[0].url else (path.parent if path.name == "tools" else path).name


def _besides(kind: str, text: str) -> dict[str, Any]:
    """The other sections. A text at the very end gains a line break when something follows it."""
    content = parse(text, Source("", Path())).plain() or {}
    others = {key: value for key, value in content.items() if fold(key) != fold(SECTIONS[kind])}
    return {key: value.rstrip() if isinstance(value, str) else value for key, value in others.items()}


def _restore(path: Path, data: bytes) -> None:
    if not path.exists() or path.read_bytes() != data:
        replace_file(path, data)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
