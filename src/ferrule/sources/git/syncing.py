"""When a folder is synced, by which process, and what is remembered of it."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ferrule.sources.git import clones
from ferrule.sources.git.command import DETACHED, Git, GitError, environment
from ferrule.sources.specs import ToolFolder
from ferrule.support.atomic import replace_file
from ferrule.support.redaction import redact

log = logging.getLogger("ferrule")

TIMEOUT = 60.0
INTERVAL = 24 * 3600
FORMAT = 1
MAX_MESSAGE_CHARS = 1000
_NOT_A_REF = re.compile(r"^[-+]|[\x00-\x20~^:?*\[\\]|\.\.|@\{")


@dataclass(frozen=True, slots=True)
class SyncResult:
    """How a sync ended. `message` is one line that names the folder or its URL, without credentials."""

    ok: bool
    message: str


def sync(folder: ToolFolder, state_dir: Path, *, timeout: float = TIMEOUT) -> SyncResult:
    """Clone or fast-forward a folder now. A failure is a result, and leaves the files as they were."""
    try:
        ok, outcome = True, _sync(folder, state_dir, time.monotonic() + timeout)
    except GitError as error:
        ok, outcome = False, str(error)
    except (OSError, ValueError) as error:
        ok, outcome = False, f"{error}. Check the folder's settings and permissions."
    if not ok and folder.url and os.path.isdir(folder.path):  # noqa: PTH112 (Path.is_dir can raise)
        outcome += f" The clone is {folder.path}."
    message = _without_credentials(f"{folder.url or folder.path}: {outcome}", folder.url or "")
    result = SyncResult(ok, message[:MAX_MESSAGE_CHARS])
    with suppress(OSError):  # the caller has the result anyway
        _remember(_record(folder, state_dir), result)
    return result


def refresh(folders: Sequence[ToolFolder], state_dir: Path) -> None:
    """Leave the listed folders that were not tried for a day to a process that outlives this one.

    Call it once the folders are loaded, so that their files do not change in mid-import.
    """
    try:
        due = [folder for folder in folders if folder.listed and _is_due(folder, state_dir) and _root(folder)]
        if not due:
            return
        state_dir.mkdir(parents=True, exist_ok=True)
        for folder in due:
            _record(folder, state_dir).touch()
        jobs = [[str(folder.path.absolute()), folder.url, folder.ref] for folder in due]
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "ferrule.sources.git"],  # -P: import nothing from the workspace
            env=environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **DETACHED,
        )
        threading.Thread(target=worker.wait, name="ferrule-sync", daemon=True).start()
        assert worker.stdin
        with worker.stdin:
            worker.stdin.write(json.dumps([str(state_dir.absolute()), jobs]).encode())
    except OSError as error:
        log.warning("Shared tool folders were not synced: %s. Run `ferrule tools sync`, or set sync: false.", error)


def work(order: bytes) -> None:
    """Do what `refresh` asked for."""
    state_dir, jobs = json.loads(order)
    for path, url, ref in jobs:
        sync(ToolFolder(path=Path(path), url=url, ref=ref), Path(state_dir))


def last_result(folder: ToolFolder, state_dir: Path) -> SyncResult | None:
    """How the folder's last finished sync ended, if there was one."""
    with suppress(OSError, ValueError):
        match json.loads(_record(folder, state_dir).read_bytes()):
            case {"format": version, "ok": bool(ok), "message": str(message)} if version == FORMAT:
                return SyncResult(ok, message)
    return None


def _sync(folder: ToolFolder, state_dir: Path, deadline: float) -> str:
    from filelock import FileLock, Timeout

    if folder.url and folder.url.startswith("-"):
        raise GitError("this is not a git URL. Give one such as https://example.com/team/tools.git.")
    if folder.ref and _NOT_A_REF.search(folder.ref):
        raise GitError(f"{folder.ref!r} cannot be a branch, tag or commit. Correct ref in the settings.")
    if not (folder.url or folder.path.is_dir()):
        raise GitError("there is no such folder. Correct tool_dirs in the settings.")
    if not (root := _root(folder)):
        return "not a git clone, so there is nothing to sync."
    # A folder that merely lies under some repository, such as a home folder kept in git, is no reason to move that.
    if root != folder.path.resolve() and not Git(folder.path, deadline).run("ls-files"):
        return "not part of a git clone, so there is nothing to sync."
    state_dir.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(state_dir / f"{_digest(root)}.lock", timeout=max(deadline - time.monotonic(), 0)):
            if folder.url and not (root / ".git").exists():
                return clones.create(folder.url, root, folder.ref, deadline)
            return clones.update(Git(root, deadline), folder.url, folder.ref)
    except Timeout:
        raise GitError("another process is still syncing it. Try again in a minute.") from None


def _root(folder: ToolFolder) -> Path | None:
    path = Path(os.path.realpath(folder.path))
    return path if folder.url else next((top for top in (path, *path.parents) if (top / ".git").exists()), None)


def _is_due(folder: ToolFolder, state_dir: Path) -> bool:
    try:
        return abs(time.time() - _record(folder, state_dir).stat().st_mtime) >= INTERVAL  # clocks get set back
    except FileNotFoundError:
        return True


def _record(folder: ToolFolder, state_dir: Path) -> Path:
    """The file that holds the last result. Its time is that of the last try."""
    return state_dir / f"{_digest(folder.path.absolute(), folder.url, folder.ref)}.json"


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]


def _remember(record: Path, result: SyncResult) -> None:
    record.parent.mkdir(parents=True, exist_ok=True)
    replace_file(record, json.dumps({"format": FORMAT} | asdict(result)).encode())


def _without_credentials(text: str, url: str) -> str:
    """The URL of a user's own clone is known only from what git says, so any URL is cleaned."""
    login = url.partition("://")[2].rpartition("@")[0]
    if login:
        text = text.replace(f"{login}@", "")
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    text = re.sub(r"(://[^\s?]*)\?[^\s']*", r"\1", text)
    return redact(text, login.rpartition(":")[2])
