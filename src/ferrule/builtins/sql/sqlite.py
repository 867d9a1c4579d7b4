"""SQLite, through the standard library."""

from __future__ import annotations

import sqlite3

from ferrule.builtins.sql.connection import Connection, Rows
from ferrule.builtins.sql.statement import is_reading_pragma
from ferrule.support.places import real

_LONGEST_VALUE = 100_000_000


class Driver(Connection):
    errors = (sqlite3.Error, OSError, UnicodeError)
    # Without the tables in which a full-text or spatial index keeps its own data.
    schema_query = r"""
        SELECT name, CASE type WHEN 'view' THEN columns_note(name) ELSE '' END || sql FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' AND name NOT IN (
          SELECT name || '_' || column1 FROM sqlite_master, (VALUES ('config'), ('content'), ('data'), ('docsize'),
            ('idx'), ('segdir'), ('segments'), ('stat'), ('node'), ('parent'), ('rowid'))
          WHERE sql LIKE 'CREATE VIRTUAL TABLE%' AND instr(sql, name || '_' || column1) = 0)
        ORDER BY name"""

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
        self._driver.create_function("columns_note", 1, self._columns_note)
        self._driver.set_authorizer(self._authorize)

    def _columns_note(self, view: str) -> str:
        """`SELECT *` names none. In SQL, one view of a table that is gone would fail the whole schema."""
        try:
            columns = self._driver.execute("SELECT name FROM pragma_table_info(?)", (view,)).fetchall()
        except sqlite3.Error:
            return ""
        return f"-- Columns: {', '.join(name for (name,) in columns)}\n"

    def _authorize(self, action: int, name: str | None, value: str | None, *_: object) -> int:
        """ATTACH, and VACUUM INTO through it, create files even on a read-only connection."""
        if action == sqlite3.SQLITE_PRAGMA and not self.writable:
            is_allowed = is_reading_pragma(str(name), has_value=value is not None)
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
