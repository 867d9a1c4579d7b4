"""Turn what follows `local:` into a GGUF file on disk. The cache comes first, so what ran once runs offline."""

import asyncio
import logging
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ferrule.errors import ConfigError
from ferrule.home import expand_user
from ferrule.models.local import hub
from ferrule.threads import in_thread, wait_for

DEFAULT = "openbmb/MiniCPM5-2B-GGUF"
FALLBACK = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISIONS = {DEFAULT: "2079a22f3beaa4e306449978533478fe0522f4b3", FALLBACK: "12fd25f77366fa6b3b4b768ec3050bf629380bac"}
DEFAULT_FILE = "MiniCPM5-2B-Q4_K_M.gguf"
QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0", "F16", "BF16")
"""In order of preference."""
SAFETENSORS_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
ASK_ABOVE_BYTES = 500_000_000
PATIENCE_SECONDS = 2
"""How long the hub gets to offer the default model when the fallback is ready to run."""

_SOURCE = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>[\w.-]+)|/(?P<file>.+\.gguf))?", re.ASCII)
_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")

log = logging.getLogger("ferrule")


@dataclass(frozen=True, slots=True)
class Fetcher:
    """Finds, downloads and converts weights. Every method blocks."""

    confirm: Callable[[str, int], bool] | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)

    def fetch(self, source: str) -> tuple[str, Path]:
        """The source that was really taken, and its file."""
        try:
            return (source, self._named(source)) if source else self._default()
        except OSError as error:
            raise ConfigError(
                f"Could not get the weights of local:{source}: {error}. "
                "Check the disk's space and permissions; HF_HOME moves the cache."
            ) from error

    def _default(self) -> tuple[str, Path]:
        if path := _cached(DEFAULT, DEFAULT_FILE):
            return DEFAULT, path
        try:
            file = _describe_default(PATIENCE_SECONDS if _cached(FALLBACK, "") else None)
            return DEFAULT, self._download([file])
        except hub.HubError as error:
            path = self._named(FALLBACK)
            log.warning(
                "Using the tiny %s, as %s could not be fetched (%s); "
                "for a better model, pass -m ollama:NAME or -m local:FILE.gguf, or set a provider's API key.",
                *(FALLBACK.partition("/")[2], DEFAULT.partition("/")[2], error.reason),
            )
            return FALLBACK, path

    def _named(self, source: str) -> Path:
        path = expand_user(source)
        if path.is_file():
            return path.absolute()
        match = _SOURCE.fullmatch(source)
        if not match or match["repo"].lower().endswith(".gguf") or re.search(r"--|\.\.|[.-](/|$)", match["repo"]):
            raise ConfigError(
                f"There is no model file at {path}. After local: give the path of a .gguf file, "
                "or a Hugging Face repository as OWNER/REPO, OWNER/REPO:QUANT or OWNER/REPO/FILE.gguf."
            )
        repo, choice = match["repo"], match["quant"] or match["file"] or ""
        try:
            return _cached(repo, choice) or self._from_hub(repo, choice)
        except hub.HubError as error:
            if match["file"]:  # it may as well be a mistyped path
                raise ConfigError(f"There is no model file at {path}. {error}") from error
            raise

    def _from_hub(self, repo: str, choice: str) -> Path:
        revision, names = hub.list_files(repo)
        revision = REVISIONS.get(repo, revision)
        if picked := pick(names, choice):
            return self._download([hub.describe(repo, name, revision) for name in picked])
        if offered := [name for name in names if name.endswith(".gguf")]:
            raise ConfigError(f"{repo} has no model file for {choice!r}. It has: {', '.join(offered)}.")
        if choice or not set(SAFETENSORS_FILES) <= set(names):
            raise ConfigError(f"{repo} has no GGUF file. Look for a repository whose name ends in -GGUF.")
        return self._convert([hub.describe(repo, name, revision) for name in SAFETENSORS_FILES])

    def _convert(self, files: list[hub.RemoteFile]) -> Path:
        from ferrule.models.local import convert

        *small, tensors = files
        repo, source = tensors.repo, tensors.path.parent
        self._download(small, quiet=True)
        convert.check(source, repo)  # before the large download, which may be of no use
        self._download([tensors])
        target = _converted(repo)
        with hub.locked(repo):
            if not target.exists():
                convert.convert(source, target, repo)
        return target

    def _download(self, files: list[hub.RemoteFile], *, quiet: bool = False) -> Path:
        repo = files[0].repo
        with hub.locked(repo):
            size = sum(file.size for file in files if not file.path.exists())
            if size > ASK_ABOVE_BYTES and self.confirm and not self.confirm(repo, size):
                raise hub.HubError(repo, "the download was declined", "Choose another model.")
            hub.download(files, self.cancelled, quiet=quiet)
        return files[0].path


def pick(names: list[str], choice: str) -> list[str]:
    """The file that a name or a quantisation asks for, or a sensible one. A split model gives all its parts."""
    models = sorted((name for name in names if name.endswith(".gguf")), key=lambda name: (len(name), name))
    if choice.endswith(".gguf"):
        found = [name for name in models if name == choice]
    else:
        models = [name for name in models if not re.search(r"mmproj|imatrix", name, re.IGNORECASE)]
        patterns = [rf"(?i)(^|[-./_]){re.escape(quant)}[-./]" for quant in ([choice] if choice else QUANTS)]
        found = [name for pattern in patterns for name in models if re.search(pattern, name)]
        found += [] if choice else models
    if found and (part := _PART.search(found[0])):
        return [f"{found[0][: part.start()]}-{n:05}-of-{part[2]}.gguf" for n in range(1, int(part[2]) + 1)]
    return found[:1]


def _converted(repo: str) -> Path:
    return hub.folder(repo) / "ferrule" / f"{repo.partition('/')[2]}-Q8_0.gguf"


def _cached(repo: str, choice: str) -> Path | None:
    if not choice and _converted(repo).is_file():
        return _converted(repo)
    for snapshot in sorted(hub.folder(repo).glob("snapshots/*"), key=lambda path: -path.stat().st_mtime):
        picked = pick([path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*.gguf")], choice)
        if picked and all((snapshot / name).is_file() for name in picked):
            return snapshot / picked[0]
    return None


def _describe_default(seconds: float | None) -> hub.RemoteFile:
    """Ask in a thread that can be left behind, since no time-out covers a name look-up that hangs."""
    asking = in_thread(lambda: hub.describe(DEFAULT, DEFAULT_FILE, REVISIONS[DEFAULT]))
    try:
        return wait_for(asyncio.wait_for(asking, seconds))
    except TimeoutError:
        raise hub.HubError(DEFAULT, "the hub is out of reach", "") from None
