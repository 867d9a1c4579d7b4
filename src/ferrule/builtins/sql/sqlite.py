"""SQLite, through the standard library."""

from __future__ import annotations

import sqlite3

from ferrule.builtins.sql.connection import Connection, Rows
from ferrule.builtins.sql.statement import READ_PRAGMAS
from ferrule.places import real

_LONGEST_VALUE = 100_000_000
_FULL_TEXT_PRAGMAS = ("data_version", "page_size")  # which FTS tables ask by themselves


class Driver(Connection):
    errors = (sqlite3.Error, OSError, UnicodeError)
    schema_query = r"""
        SELECT name, sql FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name"""

    def _open(self) -> None:
        path = real(self.address.database, self.workspace)
        if not path.is_file():
            raise FileNotFoundError(f"there is no file {path}")
        uri = f"{path.as_uri()}?mode={'rw' if self.writable else 'ro'}"
        self._driver = sqlite3.connect(uri, uri=True, timeout=min(self.timeout, 5), check_same_thread=False)
        self._driver.text_factory = lambda data: data.decode(errors="replace")
        self._driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
        self._driver.execute("PRAGMA foreign_keys = ON" if self.writable else "PRAGMA query_only = ON")
        self._driver.execute("PRAGMA schema_version").close()  # fails if the file is no database
        self._driver.set_authorizer(self._authorize)

    def _authorize(self, action: int, name: str | None, *_: object) -> int:
        """ATTACH, and VACUUM INTO through it, create files even on a read-only connection."""
        if action == sqlite3.SQLITE_PRAGMA and not self.writable:
            is_allowed = str(name).lower() in (*READ_PRAGMAS, *_FULL_TEXT_PRAGMAS)
        else:
            is_allowed = action != sqlite3.SQLITE_ATTACH
        return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY

    def _execute(self, sql: str) -> Rows:
        cursor = self._driver.execute(sql)
        rows = self._take(cursor)
        rows.columns = [column[0] for column in cursor.description or ()]
        rows.changed = -1 if rows.has_more else cursor.rowcount
        cursor.close()
        return rows

    def _interrupt(self) -> None:
        self._driver.interrupt()
