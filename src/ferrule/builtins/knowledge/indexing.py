"""Bring a base up to date with its folders.

Work is committed as it goes, always between files, and what has vanished is dropped only after the rest is in. So a
run that is cut off leaves each file whole, old or new, and the next run goes on from there.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ferrule.builtins.knowledge import store
from ferrule.builtins.knowledge.scanning import KINDS, READABLE, Scan, checked_root, is_under, suffix
from ferrule.builtins.knowledge.store import Base, Known
from ferrule.errors import ConfigError
from ferrule.ranking.loading import load_embedder
from ferrule.support.packages import install_remedy
from ferrule.support.places import real

if TYPE_CHECKING:
    from ferrule.ranking.embeddings import Embedder

MAX_FILE_BYTES = 100_000_000
MAX_DESCRIPTION_CHARS = 300
COMMIT_SECONDS = 0.5

Progress = Callable[[Sequence[Any], str], Iterable[Any]]
"""Takes the items of a stage and its name, and yields the items as it shows how far the work is."""


@dataclass(slots=True)
class Report:
    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: dict[str, str] = field(default_factory=dict)
    """Paths, each with the cause and the remedy."""
    partly_read: dict[str, str] = field(default_factory=dict)
    other_types: Counter[str] = field(default_factory=Counter)
    excluded: Counter[str] = field(default_factory=Counter)
    searchable: int = 0
    """The files in the whole base that hold some text."""


def add(
    name: str, paths: Sequence[str], description: str | None = None, progress: Progress = lambda items, _: items
) -> Report:
    """Without `paths`, all that the base was given before."""
    roots = list(dict.fromkeys(map(checked_root, paths)))
    if len(description or "") > MAX_DESCRIPTION_CHARS:
        raise ConfigError(f"A description holds {MAX_DESCRIPTION_CHARS} characters. Shorten it.")
    if store.fold(name) not in store.names():
        _check_new(name, roots)
    embedder = load_embedder()
    with store.writing(name, create=True) as base:
        if description is not None:
            base.set_fact("description", " ".join(description.encode(errors="replace").decode().split()))
        for root in roots:
            base.add_root(root)
        base.commit()
        report = _update(base, [root for root in base.roots() if not roots or is_under(root, roots)], progress)
        base.commit()
        if embedder:
            _embed(base, embedder, progress)
        base.drop_unused_vectors()
        report.searchable, _ = base.size()
    return report


def remove(name: str, paths: Sequence[str]) -> int:
    """Take out files or folders that were added, and say how many documents went."""
    gone = [str(real(path, Path.cwd())) for path in paths]
    with store.writing(name) as base:
        roots = base.roots()
        if wrong := [path for path in gone if path not in roots]:
            raise ConfigError(f"{wrong[0]} is not one of the paths given to {name}: {', '.join(roots) or 'none'}.")
        kept = Scan([root for root in roots if root not in gone])
        files = _absent(base.files(), gone, kept)
        for root in gone:
            base.drop_root(root)
        for path in files:
            base.drop_file(path)
        base.drop_unused_vectors()
    return len(files)


def _check_new(name: str, roots: Sequence[str]) -> None:
    if not roots:
        raise ConfigError(f"There is no knowledge base {name!r} to update. To make one: ferrule kb add NAME FOLDER")
    if not (scan := Scan(roots)).stamps:
        causes = "".join(f" {path}: {cause}." for path, cause in scan.unreachable.items())
        raise ConfigError(f"No document was found.{causes} ferrule reads {READABLE}, but no hidden files or links.")


def _update(base: Base, roots: Sequence[str], progress: Progress) -> Report:
    scan, known = Scan(roots), base.files()
    report = Report(other_types=scan.other_types, excluded=scan.excluded)
    for path, cause in scan.unreachable.items():
        report.skipped[path] = f"{cause}. What was indexed there is kept; `ferrule kb remove NAME PATH` drops it."
    for path, target in scan.links.items():
        if not is_under(target, base.roots()):
            report.skipped[path] = f"It is a link. To index {target}, add that path."
    stale = []
    for path, stamp in scan.stamps.items():
        if (old := known.get(path)) and old.stamp == stamp:
            _count_unchanged(base, report, path, old)
        else:
            stale.append(path)
    for path in _committing(base, sorted(stale), "Reading", progress):
        try:
            _index(base, path, scan.stamps[path], known.get(path), report)
        # Neither is the file's fault, so nothing is stored, and the next run tries again.
        except OSError as error:
            report.skipped[path] = f"{error.strerror or error}."
        except ModuleNotFoundError as error:
            report.skipped[path] = f"It needs a package. {install_remedy(error) or error}"
    for path in _absent(known, roots, scan):
        base.drop_file(path)
        report.removed += 1
    return report


def _absent(paths: Iterable[str], roots: Sequence[str], scan: Scan) -> list[str]:
    unseen = (path for path in paths if path not in scan.stamps)
    return [path for path in unseen if is_under(path, roots) and not is_under(path, scan.unreachable)]


def _index(base: Base, path: str, stamp: str, old: Known | None, report: Report) -> None:
    from ferrule.builtins.knowledge.documents import Unreadable, passages

    data = Path(path).read_bytes() if Path(path).stat().st_size <= MAX_FILE_BYTES else None
    digest = b"" if data is None else sha256(data).digest()
    if old and old.digest == digest:
        base.restamp(path, stamp)
        _count_unchanged(base, report, path, old)
        return
    gaps: list[str] = []
    try:
        if data is None:
            raise Unreadable(f"It is over {MAX_FILE_BYTES // 10**6} MB. Split it.")
        found = passages(data, KINDS[suffix(path)], gaps.append)
    except Unreadable as error:
        report.skipped[path] = str(error)
        base.put_file(path, Known(stamp, digest, str(error)), ())
        return
    if problem := " ".join(gaps):
        report.partly_read[path] = problem
    base.put_file(path, Known(stamp, digest, problem), found)
    if old:
        report.changed += 1
    else:
        report.added += 1


def _count_unchanged(base: Base, report: Report, path: str, old: Known) -> None:
    if old.problem and not base.has_passages(path):
        report.skipped[path] = old.problem
        return
    report.unchanged += 1
    if old.problem:
        report.partly_read[path] = old.problem


def _embed(base: Base, embedder: Embedder, progress: Progress) -> None:
    base.use_embedder(embedder.identity)
    for key, number in _committing(base, list(base.lacking_vectors().items()), "Embedding", progress):
        text = base.passage(number)[1].in_context()
        base.put_vector(key, embedder.embed(text).astype("<f4").tobytes() if embedder.reads(text) else b"")


def _committing(base: Base, items: Sequence[Any], stage: str, progress: Progress) -> Iterator[Any]:
    last = time.monotonic()
    for item in progress(items, stage) if items else ():
        yield item
        if time.monotonic() - last >= COMMIT_SECONDS:
            base.commit()
            last = time.monotonic()
