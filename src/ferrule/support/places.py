"""Which files hold keys, and which later run as code. File tools ask about these, and the sandbox shuts them off."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from ferrule.support.home import PROJECT_FOLDER, home

SECRET_NAME = re.compile(
    r"\.env(?!\.(?:example|sample|template|dist)$)(?:[.-].*)?|.*\.env|\.envrc|.*\.(?:pem|key|p12|pfx|jks|keystore|kdbx)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|[._]netrc|\.(?:pgpass|npmrc|pypirc|git-credentials)"
    r"|\.(?:ssh|aws|gnupg|kube|azure|docker)|credentials(?:\.json)?|secrets?\.(?:json|ya?ml|toml)"
    r"|\.?mcp\.json|(?:model|tool|prompt)_settings\.yaml",
    re.IGNORECASE,
)
"""Matches the whole name of a file, or of a folder that is secret with all that it holds."""

CODE_IN_WORKSPACE = (PROJECT_FOLDER, ".omicos", "agents", "skills", ".git/hooks", ".git/config")
CHATCHAT_FILES = ("tool_settings.yaml", "model_settings.yaml", "prompt_settings.yaml")
_DATABASE = ("sessions.db", "sessions.db-wal", "sessions.db-shm", "sessions.db-journal")
PRIVATE_IN_HOME = ("config.yaml", "config.yml", "mcp.json", "tokens", "chat-history", "memory", *_DATABASE)
_SECRET_IN = {PROJECT_FOLDER: PRIVATE_IN_HOME, ".jarvis": ("config.yaml", "mcp")}
"""Names that are secret in a folder of a certain name, wherever that lies."""
_PACKAGE_FOLDERS = {"site-packages", "dist-packages", "node_modules"}


class KeyFiles:
    """The one list of key files. Make one for each look at a workspace, and ask it about any number of paths."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = str(real(".", workspace.absolute()))
        self.paths = secret_paths(Path(self._workspace))
        self._named = {folded(str(path)) for path in self.paths}
        self._names = {_folded_name(path.name) for path in self.paths}.union(*_SECRET_IN.values())
        # The folders above the workspace say nothing about one file in it.
        self._folders = {self._workspace: folded(self._workspace).startswith(tuple(self._named))}

    def covers(self, path: str) -> bool:
        """Whether this is a key file or key folder, or lies in one. Links are not followed.

        The path is absolute or relative to the workspace, and has no `.` or `..` in it.
        """
        folder, name = os.path.split(os.path.join(self._workspace, path).rstrip(os.sep))  # noqa: PTH118
        if (is_inside := self._folders.get(folder)) is None:
            is_inside = self._folders[folder] = bool(name) and self.covers(folder or os.sep)
        if is_inside or self.is_key(folder, name):
            return self._folders.get(os.path.join(folder, name), True)  # noqa: PTH118
        return False

    def is_key(self, folder: str, name: str) -> bool:
        """For a walk, which knows that the absolute `folder` is not covered."""
        plain = _folded_name(name)
        if SECRET_NAME.fullmatch(plain) or (plain != name and SECRET_NAME.fullmatch(name)):
            return not _is_harmless(Path(folder, name))
        if plain not in self._names:
            return False
        parent = _folded_name(os.path.basename(folder))  # noqa: PTH119
        return plain in _SECRET_IN.get(parent, ()) or folded(f"{folder}{os.sep}{name}") in self._named


def _is_harmless(path: Path) -> bool:
    """Installed packages need their `cacert.pem` and `credentials/`, and `.env` may be a virtual environment."""
    if path.name == "cacert.pem" or (path.name == "credentials" and os.path.isdir(path)):  # noqa: PTH112
        return not _PACKAGE_FOLDERS.isdisjoint(path.parts)
    return path.name == ".env" and os.path.lexists(path / "pyvenv.cfg")


def folded(path: str) -> str:
    """One spelling, ending in a slash, for all that macOS or Windows takes for the same path."""
    return "".join(f"{_folded_name(name)}/" for name in path.replace(os.sep, "/").rstrip("/").split("/"))


def _folded_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name).casefold()
    return name.partition(":")[0].rstrip(". ") or name


def real(path: str | os.PathLike[str], workspace: Path) -> Path:
    """Where a path leads, after `~`, `..` and every link. It need not exist."""
    return Path(os.path.realpath(workspace / os.path.expanduser(path)))  # noqa: PTH111


def is_within(path: Path, folder: Path) -> bool:
    """For real paths. Letter case is ignored where the system mostly does."""
    return Path(os.path.normcase(path)).is_relative_to(os.path.normcase(folder))


def code_paths(workspace: Path, listed: Iterable[Path] = ()) -> list[Path]:
    """Real paths, existing or not, whose content would later run or steer ferrule outside the sandbox."""
    names = map(Path, (*CODE_IN_WORKSPACE, *CHATCHAT_FILES))
    return list(dict.fromkeys(real(path, workspace) for path in (*names, home(), *listed)))


def secret_paths(workspace: Path) -> list[Path]:
    """Real paths, existing or not, that hold keys or conversations although `SECRET_NAME` may not say so."""
    roots = (home(), workspace / PROJECT_FOLDER)
    paths = [root / name for root in roots for name in PRIVATE_IN_HOME]
    return list(dict.fromkeys(real(path, workspace) for path in (*paths, *map(Path, (".env", *CHATCHAT_FILES)))))
