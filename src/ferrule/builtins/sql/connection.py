"""One connection for one statement, on a thread, stopped on the server once nobody waits for it."""

from __future__ import annotations

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from ferrule.builtins.drafting import QueryError
from ferrule.builtins.sql.address import Address
from ferrule.errors import ToolError
from ferrule.support.redaction import HIDDEN
from ferrule.support.threads import in_thread

CONNECT_SECONDS = 10
_INTERRUPTS = 20
_UNSURE = "Check what it changed before you repeat it."


@dataclass(slots=True)
class Rows:
    columns: list[str] = field(default_factory=list)
    rows: list[list[str | None]] = field(default_factory=list)
    has_more: bool = False
    changed: int = -1
    """By a write, if the database says."""


@dataclass
class Connection(ABC):
    address: Address
    workspace: Path
    timeout: float
    writable: bool = False
    max_rows: int | None = None
    max_cell: int | None = None

    errors: ClassVar[tuple[type[Exception], ...]]
    """What the driver raises."""
    schema_query: ClassVar[str]
    """Gives each table's name and definition."""

    def __post_init__(self) -> None:
        self._abandoned, self._finished = threading.Event(), threading.Event()
        self._closing = threading.Lock()
        self._driver: Any = None

    @abstractmethod
    def _open(self) -> None:
        """Set `_driver`, and make it read-only unless `writable`."""

    @abstractmethod
    def _execute(self, sql: str) -> Rows: ...

    @abstractmethod
    def _interrupt(self) -> None:
        """Called from another thread."""

    def _is_lost(self) -> bool:
        """Whether the error just raised ended the connection."""
        return False

    @property
    def _server_milliseconds(self) -> int:
        """The server's own limit, for when ferrule dies. It comes second, as MySQL's may pass for a result."""
        return int(self.timeout * 1000) + 1000

    async def run(self, sql: str) -> Rows:
        """No parser stands between this and the database."""
        try:
            async with asyncio.timeout(self.timeout):
                return await in_thread(lambda: self._work(sql))
        except TimeoutError:
            if self._driver is None:
                raise self._unreachable(f"no answer in {self.timeout:g} s") from None
            advice = _UNSURE if self.writable else "Ask for less work."
            raise QueryError(f"The query was stopped after {self.timeout:g} s (tools.sql.timeout). {advice}") from None
        finally:
            if not self._finished.is_set():
                self._abandoned.set()
                if self._driver is not None:
                    await in_thread(self._stop)

    def _work(self, sql: str) -> Rows:
        try:
            try:
                self._open()
            except self.errors as error:
                raise self._unreachable(self._explain(error)) from None
            if self._abandoned.is_set():
                return Rows()
            rows = self._execute(sql)
            if self.writable and not self._abandoned.is_set():
                self._driver.commit()
            return rows
        except self.errors as error:
            if self._is_lost():
                advice = _UNSURE if self.writable else "Try once more, and tell the user if it fails again."
                raise ToolError(f"The connection to the database was lost: {self._explain(error)}. {advice}") from None
            raise QueryError(f"The database refused the query: {self._explain(error)}") from None
        finally:
            with self._closing, suppress(*self.errors):
                self._finished.set()
                if self._driver is not None:
                    self._driver.close()

    def _stop(self) -> None:
        """Again and again, since an interrupt that comes just before the statement is lost."""
        for _ in range(_INTERRUPTS):
            with self._closing, suppress(*self.errors):
                if self._finished.is_set():
                    return
                self._interrupt()
            self._finished.wait(0.1)

    def _take(self, source: Iterable[Sequence[object]]) -> Rows:
        """Read no further than one row past the limit."""
        rest = iter(source)
        rows = [[self._cell(value) for value in row] for row in islice(rest, self.max_rows)]
        return Rows(rows=rows, has_more=next(rest, None) is not None)

    def _cell(self, value: object) -> str | None:
        if value is None:
            return None
        if isinstance(value, bytes):
            return f"0x{value.hex()}" if len(value) <= 32 else f"[{len(value):,} bytes]"
        text = str(value)
        if self.max_cell and len(text) > self.max_cell:
            return f"{text[: self.max_cell]}[cut; {len(text):,} characters in all]"
        return text

    def _explain(self, error: Exception) -> str:
        return str(error).strip()

    def _unreachable(self, why: str) -> ToolError:
        why = " ".join((why.replace(self.address.password, HIDDEN) if self.address.password else why).split())
        return ToolError(f"Cannot open the database: {why.rstrip('.')}. Tell the user to check it and tools.sql.url.")
