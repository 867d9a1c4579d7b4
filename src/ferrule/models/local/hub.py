"""Fetch files from the Hugging Face hub into its usual cache.

The hub's library gives the address, the token and the cache's place. The transfer is ours, because the
library throws a partial file away: here it is continued, checked against the hub's digest, and only then renamed.
"""

import hashlib
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import filelock
import httpx2
import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from rich.console import Console

from ferrule.errors import ConfigError
from ferrule.models.local.progress import progress

TIMEOUT_SECONDS = 20
ATTEMPTS = 4
HEADWAY_BYTES = 10_000_000
"""A connection that brought this much before it broke does not count as a failed attempt."""

# Otherwise the library reports what else is installed, and makes a request of its own to do so.
constants.HF_HUB_DISABLE_TELEMETRY = True


class HubError(ConfigError):
    """The hub did not deliver. `reason` is the short cause."""

    def __init__(self, repo: str, reason: str, remedy: str) -> None:
        super().__init__(f"Could not download {repo}: {reason}. {remedy}")
        self.reason = reason


class Unreachable(HubError):
    """The network is at fault, so another repository would fare no better."""


@dataclass(frozen=True, slots=True)
class RemoteFile:
    repo: str
    name: str
    commit: str
    size: int
    etag: str
    path: Path
    """Where the finished file lies. By default, that is where every other user of the cache looks for it."""

    @property
    def partial(self) -> Path:
        return folder(self.repo) / "blobs" / f"{self.etag}.partial"

    @property
    def missing_bytes(self) -> int:
        if self.path.exists():
            return 0
        return self.size - (self.partial.stat().st_size if self.partial.exists() else 0)


def folder(repo: str) -> Path:
    return Path(constants.HF_HUB_CACHE) / f"models--{repo.replace('/', '--')}"


def list_files(repo: str) -> tuple[str, list[str]]:
    """The repository's newest commit, and the names of its files."""
    with _explained(repo):
        info = huggingface_hub.HfApi().model_info(repo, timeout=TIMEOUT_SECONDS)
    return info.sha or "main", [sibling.rfilename for sibling in info.siblings or ()]


def describe(repo: str, name: str, revision: str) -> RemoteFile:
    with _explained(repo):
        url = huggingface_hub.hf_hub_url(repo, name, revision=revision)
        found = huggingface_hub.get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS)
    commit, etag = found.commit_hash or "", found.etag or ""
    # All three become parts of a path.
    plain_name = not PurePosixPath(name).is_absolute() and not re.search(r"(^|/)\.\.(/|$)|[\\:]", name)
    if not (found.size and plain_name and commit.isalnum() and re.fullmatch(r"[\w-]+", etag)):
        raise HubError(repo, f"the hub's description of {name} is unusable", "Check HF_ENDPOINT and your proxy.")
    return RemoteFile(repo, name, commit, found.size, etag, folder(repo) / "snapshots" / commit / name)


def download(files: list[RemoteFile], cancelled: threading.Event, *, quiet: bool = False) -> None:
    """Bring the files of one repository to their `path`. Hold `locked` meanwhile."""
    missing = [file for file in files if not file.path.exists()]
    if not missing:
        return
    repo = missing[0].repo
    total = sum(file.size for file in missing)
    with nullcontext(lambda done: None) if quiet else progress("Downloading", repo, total) as show, _explained(repo):
        done = 0
        for file in missing:
            partial = file.partial
            partial.parent.mkdir(parents=True, exist_ok=True)
            for size in _transfer(file, partial):
                show(done + size)
                if cancelled.is_set():
                    raise InterruptedError
            if not _is_intact(file, partial):
                partial.unlink()
                raise HubError(repo, f"{file.name} arrived damaged and was discarded", "Try again.")
            file.path.parent.mkdir(parents=True, exist_ok=True)
            partial.replace(file.path)
            done += file.size


@contextmanager
def locked(repo: str) -> Iterator[None]:
    """Keep other threads and processes from writing to this repository's folder."""
    path = folder(repo).parent / ".locks" / folder(repo).name / "ferrule.lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    try:
        held = lock.acquire(timeout=1)
    except filelock.Timeout:
        Console(stderr=True).out(f"Waiting for another download of {repo}", highlight=False)
        held = lock.acquire()
    with held:
        yield


def _transfer(file: RemoteFile, partial: Path) -> Iterator[int]:
    """Append what `partial` lacks, yielding its size as it grows."""
    url = huggingface_hub.hf_hub_url(file.repo, file.name, revision=file.commit)
    partial.touch()
    failures = 0
    while (start := partial.stat().st_size) < file.size:
        headers = build_hf_headers() | {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        try:
            # The client drops the token when the hub redirects to another host.
            with huggingface_hub.get_session().stream("GET", url, headers=headers, timeout=TIMEOUT_SECONDS) as response:
                huggingface_hub.hf_raise_for_status(response)
                with partial.open("ab" if response.status_code == 206 else "wb") as out:
                    for chunk in response.iter_bytes():
                        out.write(chunk)
                        yield out.tell()
        except httpx2.TransportError:
            pass
        failures += partial.stat().st_size - start < HEADWAY_BYTES
        if failures == ATTEMPTS and partial.stat().st_size < file.size:
            raise Unreachable(file.repo, "the connection keeps breaking", "Run again to continue where it stopped.")


def _is_intact(file: RemoteFile, partial: Path) -> bool:
    if partial.stat().st_size != file.size:
        return False
    # The tag is the SHA-256 of a large file, and git's hash of a small one. A mirror may send neither.
    if re.fullmatch(r"[0-9a-f]{64}", file.etag):
        digest = hashlib.sha256()
    elif re.fullmatch(r"[0-9a-f]{40}", file.etag):
        digest = hashlib.sha1(b"blob %d\0" % file.size, usedforsecurity=False)
    else:
        return True
    with partial.open("rb") as data:
        return hashlib.file_digest(data, lambda: digest).hexdigest() == file.etag


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except HfHubHTTPError as error:
        status = error.response.status_code
        remedy = "Check the name; a private or gated model needs HF_TOKEN." if status in (401, 403, 404) else ""
        raise HubError(repo, f"the hub answered {status}", remedy or "Try again later.") from error
    except (httpx2.HTTPError, ConnectionError) as error:
        if constants.is_offline_mode():
            raise Unreachable(repo, "HF_HUB_OFFLINE is set", "Unset it, or give the path of a .gguf file.") from error
        raise Unreachable(repo, "the hub is out of reach", "Go online, or give the path of a .gguf file.") from error
