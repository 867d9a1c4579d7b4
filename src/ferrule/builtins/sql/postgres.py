"""PostgreSQL, through psycopg."""

from __future__ import annotations

from contextlib import closing
from typing import Any

import psycopg
from psycopg.adapt import AdaptersMap
from psycopg.types.string import ByteaLoader, TextLoader

from ferrule.builtins.sql.connection import CONNECT_SECONDS, Connection, Rows


class Driver(Connection):
    errors = (psycopg.Error, OSError, UnicodeError)
    schema_query = r"""
        SELECT c.oid::regclass::text,
          concat('-- ' || obj_description(c.oid, 'pg_class') || E'\n',
            'CREATE ', CASE WHEN c.relkind IN ('v', 'm') THEN 'VIEW ' ELSE 'TABLE ' END, c.oid::regclass, E' (\n  ',
            concat_ws(E',\n  ',
              (SELECT string_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                  CASE WHEN attnotnull THEN ' NOT NULL' END,
                  (SELECT ' /* one of ' || string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) || ' */'
                    FROM pg_enum WHERE enumtypid = atttypid),
                  ' /* ' || col_description(c.oid, attnum) || ' */'), E',\n  ' ORDER BY attnum)
                FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
              (SELECT string_agg(pg_get_constraintdef(oid), E',\n  ' ORDER BY contype DESC, conname)
                FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('p', 'f', 'c'))), E'\n)')
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
          AND n.nspname !~ '^(pg_|information_schema$)'
          AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
        ORDER BY 1"""

    def _open(self) -> None:
        # Values stay as the server spells them. Python has no date for 'infinity', nor an interval of months.
        as_text = AdaptersMap(types=psycopg.postgres.types)
        as_text.register_loader(0, TextLoader)
        as_text.register_loader("bytea", ByteaLoader)
        at = self.address
        given = {"host": at.host, "port": at.port, "user": at.user, "password": at.password, "dbname": at.database}
        settings: dict[str, Any] = {"connect_timeout": CONNECT_SECONDS, "application_name": "ferrule"}
        settings |= {name: value for name, value in given.items() if value} | at.parameters
        settings["client_encoding"] = "utf8"
        self._driver = psycopg.connect(context=as_text, **settings)
        self._driver.read_only = not self.writable
        # After a first SELECT, the transaction can no longer be set to READ WRITE.
        self._driver.execute(f"SELECT set_config('statement_timeout', '{self._server_milliseconds}', true)")

    def _execute(self, sql: str) -> Rows:
        """Both ways refuse several statements, where a plain `execute` would let a COMMIT end the transaction."""
        cursor = self._driver.cursor()
        if self.writable:
            cursor.execute(sql, prepare=True)
            rows = self._take(cursor if cursor.description else ())
            rows.changed = cursor.rowcount
        else:
            with closing(cursor.stream(sql)) as stream:
                rows = self._take(stream)
        rows.columns = [column.name for column in cursor.description or ()]
        return rows

    def _is_lost(self) -> bool:
        return bool(self._driver.broken)

    def _interrupt(self) -> None:
        self._driver.cancel_safe(timeout=CONNECT_SECONDS)
