"""The bar that a terminal shows while a batch runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ferrule.cli.terminal import Terminal, harmless


@contextmanager
def progress_bar(terminal: Terminal, total: int, done: int) -> Iterator[Callable[[int], None]]:
    """Gives the function to call after each result, with the count of failures so far."""
    if not terminal.watched:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total, completed=done)
        terminal.divert = lambda text, _: bar.console.out(harmless(text), highlight=False)
        try:
            yield lambda failed: bar.update(task, advance=1, description=f"{failed} failed" if failed else "")
        finally:
            terminal.divert = None
