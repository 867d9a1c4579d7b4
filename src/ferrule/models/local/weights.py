"""Turn what follows `local:` into a GGUF file on disk. The cache comes first, so what ran once runs offline."""

import logging
import re
import shutil
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from rich.filesize import decimal

from ferrule.errors import ConfigError
from ferrule.models.local import hub, machine
from ferrule.models.local.progress import progress
from ferrule.models.local.server import total_memory
from ferrule.support.home import expand_user

DEFAULT, DEFAULT_FILE = "openbmb/MiniCPM5-2B-GGUF", "MiniCPM5-2B-Q4_K_M.gguf"
SECOND_COPY, SECOND = "ggml-org/SmolLM3-3B-GGUF", "HuggingFaceTB/SmolLM3-3B"
AGENTS = {DEFAULT: DEFAULT_FILE, SECOND_COPY: "", SECOND: ""}
"""The models that can be the default, best first, each with its file where that is fixed."""
AGENT_MEMORY = 3_500_000_000
"""Each of them takes about 3 GB with a full context."""
FALLBACK = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISIONS = {
    DEFAULT: "2079a22f3beaa4e306449978533478fe0522f4b3",
    SECOND: "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
    FALLBACK: "12fd25f77366fa6b3b4b768ec3050bf629380bac",
}
ALTERNATIVES = "pass -m ollama:NAME, -m NAME --base-url URL or -m local:FILE.gguf, or set a provider's API key"
QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0", "F16", "BF16")
"""In order of preference."""
DESCRIBING_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
FOUR_BITS_ABOVE_BYTES = 4_000_000_000
"""A larger checkpoint bears the rounding, and writes twice as fast for it."""
ASK_ABOVE_BYTES = 500_000_000
SPARE_BYTES = 200_000_000
"""A download leaves this much of the disk free."""

_SOURCE = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>[\w.-]+)|/(?P<file>.+\.gguf))?", re.ASCII)
_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
_SHARD = re.compile(r"model(-\d+-of-\d+)?\.safetensors")

log = logging.getLogger("ferrule")


class Weights(NamedTuple):
    source: str
    """The one that was really taken."""
    path: Path
    is_last_resort: bool = False
    """Whether it is the tiny model, which the user did not ask for."""


class Declined(hub.HubError):
    def __init__(self, repo: str) -> None:
        tiny = f"For a tiny model that makes one call at most (270 MB), pass -m local:{FALLBACK}."
        super().__init__(repo, "the download was declined", f"To use another model, {ALTERNATIVES}. {tiny}")


@dataclass(frozen=True, slots=True)
class Fetcher:
    """Finds, downloads and converts weights. Every method blocks."""

    confirm: Callable[[str, int], bool] | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)

    def fetch(self, source: str) -> Weights:
        try:
            return Weights(source, self._named(source)) if source else self._default()
        except OSError as error:
            raise ConfigError(
                f"Could not get the weights of local:{source}: {error}. "
                "Check the disk's space and permissions; HF_HOME moves the cache."
            ) from error

    def _default(self) -> Weights:
        if (memory := machine.memory(total_memory())) < AGENT_MEMORY:
            return self._last_resort(f"the larger ones need {decimal(AGENT_MEMORY)} of memory, not {decimal(memory)}")
        for repo, choice in AGENTS.items():
            if path := _cached(repo, choice):
                return Weights(repo, path)
        failures = []
        for repo, choice in AGENTS.items():
            try:
                return Weights(repo, self._from_hub(repo, choice))
            except hub.HubError as error:
                failures.append(f"{repo.partition('/')[2]}: {error.reason}")
                if isinstance(error, Declined | hub.Unreachable):
                    if not _cached(FALLBACK, ""):
                        raise
                    break
        return self._last_resort(f"no larger one could be fetched ({'; '.join(failures)})")

    def _last_resort(self, reason: str) -> Weights:
        path = self._named(FALLBACK)
        log.warning(
            "Using the tiny %s, as %s. It is no agent, so tools that can change things ask first; "
            "for a better model, %s.",
            *(FALLBACK.partition("/")[2], reason, ALTERNATIVES),
        )
        return Weights(FALLBACK, path, is_last_resort=True)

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
            files = [hub.describe(repo, name, revision) for name in picked]
            with hub.locked(repo):
                self._permit(files)
                hub.download(files, self.cancelled)
            return files[0].path
        if offered := [name for name in names if name.endswith(".gguf")]:
            raise hub.HubError(repo, f"it has no model file for {choice!r}", f"It has: {', '.join(offered)}.")
        shards = sorted(filter(_SHARD.fullmatch, names))
        if choice or not (shards and set(DESCRIBING_FILES) <= set(names)):
            raise hub.HubError(repo, "it has no GGUF file", "Look for a repository whose name ends in -GGUF.")
        small = [name for name in (*DESCRIBING_FILES, "chat_template.jinja") if name in names]
        described = [[hub.describe(repo, name, revision) for name in group] for group in (small, shards)]
        with hub.locked(repo):
            return _cached(repo, "") or self._convert(*described)  # another process may have been first

    def _convert(self, small: list[hub.RemoteFile], shards: list[hub.RemoteFile]) -> Path:
        from ferrule.models.local import convert

        repo, size = shards[0].repo, sum(shard.size for shard in shards)
        # What is fetched only for this has a folder of its own. Weights that another program cached are used, and stay.
        source = _converted(repo) / f"source-{shards[0].commit}"
        shards = [shard if shard.path.exists() else replace(shard, path=source / shard.name) for shard in shards]
        quant, share = ("Q4_0", 0.31) if size > FOUR_BITS_ABOVE_BYTES else ("Q8_0", 0.55)
        self._permit(shards, room_besides=int(size * share))
        hub.download([replace(file, path=source / file.name) for file in small], self.cancelled, quiet=True)
        target = _converted(repo) / f"{repo.partition('/')[2]}-{quant}.gguf"
        try:
            convert.check(source, repo)  # before the large download, which may be of no use
            hub.download(shards, self.cancelled)
            steps = convert.convert(source, [shard.path for shard in shards], target, repo, quant)
            with progress("Converting", repo, size) as show, closing(steps):
                for done in steps:
                    show(done)
                    if self.cancelled.is_set():
                        raise InterruptedError
        except convert.Unfit:  # after any other failure, the next run goes on with what is there
            shutil.rmtree(source)
            raise
        shutil.rmtree(source)
        return target

    def _permit(self, files: list[hub.RemoteFile], room_besides: int = 0) -> None:
        """Raise unless the disk has room for the download, and the user wants it."""
        repo, size = files[0].repo, sum(file.missing_bytes for file in files)
        needed, free = size + room_besides + SPARE_BYTES, machine.free_space(hub.folder(repo))
        if needed > free:
            reason = f"it needs {decimal(needed)} of disk space, and {decimal(free)} is free"
            raise hub.HubError(repo, reason, f"Make room for {hub.folder(repo)}, or set HF_HOME to another disk.")
        if size > ASK_ABOVE_BYTES and self.confirm and not self.confirm(repo, size):
            raise Declined(repo)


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
    return hub.folder(repo) / "ferrule"


def _cached(repo: str, choice: str) -> Path | None:
    if not choice and (converted := next(_converted(repo).glob("*.gguf"), None)):
        return converted
    for snapshot in sorted(hub.folder(repo).glob("snapshots/*"), key=lambda path: -path.stat().st_mtime):
        picked = pick([path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*.gguf")], choice)
        if picked and all((snapshot / name).is_file() for name in picked):
            return snapshot / picked[0]
    return None
