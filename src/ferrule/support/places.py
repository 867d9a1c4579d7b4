"""Which files hold keys, and which later run as code. File tools ask about these, and the sandbox shuts them off."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ferrule.support.home import PROJECT_FOLDER, home

SECRET_NAME = re.compile(
    r"\.env(?!\.(?:example|sample|template|dist)$)(?:[.-].*)?|.*\.env|\.envrc|.*\.(?:pem|key|p12|pfx|jks|keystore|kdbx)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|[._]netrc|\.(?:pgpass|npmrc|pypirc|git-credentials)"
    r"|\.(?:ssh|aws|gnupg|kube|azure|docker)|credentials(?:\.json)?|secrets?\.(?:json|ya?ml|toml)",
    re.IGNORECASE,
)
"""Matches the whole name of a file, or of a folder that is secret with all that it holds."""

CODE_IN_WORKSPACE = (PROJECT_FOLDER, ".omicos", "agents", "skills", ".git/hooks", ".git/config")
CHATCHAT_FILES = ("tool_settings.yaml", "model_settings.yaml", "prompt_settings.yaml")
_DATABASE = ("sessions.db", "sessions.db-wal", "sessions.db-shm", "sessions.db-journal")
PRIVATE_IN_HOME = ("config.yaml", "config.yml", "mcp.json", "tokens", "chat-history", "memory", *_DATABASE)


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
