"""`ferrule kb`: add, search, list and remove."""

from __future__ import annotations

import json
import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from ferrule.builtins.knowledge import store
from ferrule.cli.terminal import YELLOW, Terminal, harmless
from ferrule.errors import ConfigError, StoreError
from ferrule.support.text import printable


def add(options: Namespace, terminal: Terminal) -> int:
    from ferrule.builtins.knowledge import indexing

    _apply_settings()
    logging.getLogger("pypdf").addHandler(logging.NullHandler())  # it logs each flaw, and names no file
    with ExitStack() as shown:

        def progress(items: Sequence[Any], stage: str) -> Iterator[Any]:
            yield from _with_bar(items, stage, shown) if terminal.watched else items
            shown.close()

        report = indexing.add(options.name, options.paths, options.description, progress)
    for path, problem in sorted(report.skipped.items()):
        terminal.note(f"Skipped {printable(path)}: {problem}", YELLOW)
    for path, problem in sorted(report.partly_read.items()):
        terminal.note(f"Read only part of {printable(path)}: {problem}", YELLOW)
    if report.other_types:
        terminal.note(f"Other types of file were left out: {_commonest(report.other_types)}")
    if report.excluded:
        terminal.note(f"Left out as hidden, private or packages: {_commonest(report.excluded)}")
    counts = {word: getattr(report, word) for word in ("added", "changed", "removed", "unchanged")}
    told = [f"{count:,} {word}" for word, count in (counts | {"skipped": len(report.skipped)}).items() if count]
    terminal.answer(f"{store.fold(options.name)}: {', '.join(told) or 'no documents'}.")
    if not report.searchable:
        terminal.error("This knowledge base holds no text to search.")
    return 0 if report.searchable else 1


def search(options: Namespace, terminal: Terminal) -> int:
    from ferrule.builtins.knowledge.search import as_text, search

    if not 1 <= options.limit_to <= 1000:
        raise ConfigError("-n takes a number from 1 to 1000.")
    _apply_settings()
    hits = search(options.name, " ".join(options.words), options.limit_to)
    if options.json:
        terminal.answer(json.dumps([hit._asdict() for hit in hits], ensure_ascii=False, indent=2))
    elif hits:
        terminal.answer(harmless(as_text(hits)))
    else:
        terminal.note("Nothing matches.")
    return 0


def list_bases(options: Namespace, terminal: Terminal) -> int:
    bases, status = [], 0
    for name in store.names():
        try:
            bases.append(_summary(name))
        except StoreError as error:
            terminal.error(str(error))
            status = 1
    if options.json:
        terminal.answer(json.dumps(bases, ensure_ascii=False, indent=2))
    elif bases:
        for base in bases:
            head = f"{base['name']}: {_documents(base['documents'])}. {base['description']}".strip()
            terminal.answer(harmless("\n    ".join([head, *base["paths"]])))
    elif not status:
        terminal.note(store.NONE_YET)
    return status


def remove(options: Namespace, terminal: Terminal) -> int:
    if options.paths:
        from ferrule.builtins.knowledge import indexing

        what = f"{_documents(indexing.remove(options.name, options.paths))} from"
    else:
        store.delete(options.name)
        what = "the knowledge base"
    terminal.note(f"Removed {what} {store.fold(options.name)}. Your own files are untouched.")
    return 0


def _apply_settings() -> None:
    """Their `env` may choose the embedding model, which must be the one that a run searches with."""
    from ferrule.catalog.settings import load_settings

    load_settings().export_env()


def _summary(name: str) -> dict[str, Any]:
    with store.reading(name) as base:
        documents, passages = base.size()
        paths, description = list(map(printable, base.roots())), base.fact("description")
    return {"name": name, "description": description, "documents": documents, "passages": passages, "paths": paths}


def _commonest(counts: Counter[str]) -> str:
    named = ", ".join(f"{printable(name)} ({count:,})" for name, count in counts.most_common(8))
    return f"{named}{', …' if len(counts) > 8 else '.'}"


def _documents(count: int) -> str:
    return f"{count:,} document{'' if count == 1 else 's'}"


def _with_bar(items: Sequence[Any], stage: str, shown: ExitStack) -> Iterator[Any]:
    """`shown` takes the bar down, so that an interruption too gives the cursor back."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = shown.enter_context(Progress(*columns, console=Console(stderr=True), transient=True))
    task = bar.add_task(stage, total=len(items))
    for item in items:
        yield item
        bar.advance(task)
