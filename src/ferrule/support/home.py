"""Where ferrule keeps its files, and which workspaces and services the user trusts."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

from ferrule.errors import ConfigError
from ferrule.support.atomic import replace_file

PROJECT_FOLDER = ".ferrule"
AGENTS_FILE = "AGENTS.md"
_VERSION = 1


def home() -> Path:
    """`FERRULE_HOME`, or `~/.ferrule`. It may not exist yet."""
    return expand_user(os.environ.get("FERRULE_HOME", "").strip() or f"~/{PROJECT_FOLDER}").absolute()


def expand_user(path: str | os.PathLike[str]) -> Path:
    """Unlike `Path.expanduser`, this does not raise for an unknown user or in a container that has no home."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_trusted(workspace: Path) -> bool:
    """Whether files found in this very folder may be loaded. Trust does not pass to the folders below it."""
    # The workspace's own `.ferrule` is not resolved, or a link to the home would earn trust.
    workspace, own = workspace.resolve(), home()
    is_home = workspace / PROJECT_FOLDER in (own.resolve(), own.parent.resolve() / own.name)
    return is_home or str(workspace) in _TRUSTED.read()


def trusts_other_clients(workspace: Path) -> bool:
    """Whether its files for other clients may be loaded too. The first release's `ferrule trust` did not cover them."""
    return is_trusted(workspace) and str(workspace.resolve()) in _WITH_OTHER_CLIENTS.read()


def trust(workspace: Path) -> None:
    if not workspace.is_dir():
        raise ConfigError(f"{workspace} is not a folder. Name the project's folder.")
    for roster in (_TRUSTED, _WITH_OTHER_CLIENTS):
        roster.change(str(workspace.resolve()), listed=True)


def distrust(workspace: Path) -> None:
    for roster in (_TRUSTED, _WITH_OTHER_CLIENTS):
        if roster.read():
            roster.change(str(workspace.resolve()), listed=False)


@dataclass(frozen=True, slots=True)
class Roster:
    """A file in the home that lists what the user has said yes to."""

    file: str
    key: str
    after_loss: str

    def read(self) -> set[str]:
        store = home() / self.file
        try:
            content = json.loads(store.read_text(encoding="utf-8-sig"))
        except (FileNotFoundError, NotADirectoryError):
            return set()
        except OSError as error:
            raise ConfigError(f"{store} cannot be read: {error.strerror}. Check its permissions.") from None
        except (ValueError, RecursionError):
            content = None
        match content:
            case {"version": int(version)} if version > _VERSION:
                raise ConfigError(f"{store} was written by a newer ferrule. Upgrade ferrule.")
            case {"version": 1, self.key: list(names)} if all(isinstance(name, str) for name in names):
                return set(names)
        raise ConfigError(f"{store} is damaged. Delete it, and {self.after_loss}.")

    def change(self, name: str, *, listed: bool) -> None:
        from filelock import FileLock, Timeout

        store = home() / self.file
        try:
            store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(store.with_suffix(".lock"), timeout=10):
                names = self.read() | {name} if listed else self.read() - {name}
                text = json.dumps({"version": _VERSION, self.key: sorted(names)}, indent=2) + "\n"
                replace_file(store, text.encode(), new_mode=0o600)
        except Timeout:
            raise ConfigError(f"Another ferrule is still writing {store}. Try again.") from None
        except OSError as error:
            remedy = "Set FERRULE_HOME to another folder."
            raise ConfigError(f"{store} cannot be written: {error.strerror}. {remedy}") from None


_TRUSTED = Roster("trusted.json", "workspaces", "run `ferrule trust` again in each project")
_WITH_OTHER_CLIENTS = Roster("trusted-clients.json", "workspaces", _TRUSTED.after_loss)
MENTIONED = Roster("mentioned.json", "paths", "ferrule will mention them again")
APPROVED_SERVICES = Roster("approved.json", "services", "ferrule will ask again")
