"""Show on standard error how far a download or a conversion has come."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress(doing: str, repo: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the bytes done. A terminal gets a bar, and a log a line now and then."""
    console = Console(stderr=True)
    if console.is_terminal:
        label = TextColumn(f"{doing} {repo.partition('/')[2]}", markup=False)
        columns = label, BarColumn(20), DownloadColumn(), TimeRemainingColumn()
        with Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False) as bar:
            console.show_cursor()  # after Ctrl-C this thread may never get to restore it
            task = bar.add_task("", total=total)
            yield lambda done: bar.update(task, completed=done)
        return
    shown_at = time.monotonic()

    def show(done: int) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= SECONDS_BETWEEN_LINES:
            shown_at = time.monotonic()
            console.out(f"  {done / total:.0%}", highlight=False)

    console.out(f"{doing} {repo} ({decimal(total)})", highlight=False)
    yield show
