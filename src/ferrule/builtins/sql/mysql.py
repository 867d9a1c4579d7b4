"""MySQL and MariaDB, through PyMySQL."""

from __future__ import annotations

from contextlib import closing, suppress
from typing import Any

import pymysql
from pymysql.converters import encoders
from pymysql.cursors import SSCursor

from ferrule.builtins.sql.connection import CONNECT_SECONDS, Connection, Rows


class Driver(Connection):
    errors = (pymysql.Error, OSError, UnicodeError)
    # Names are compared as bytes, since `orders` and `Orders` can be two tables.
    schema_query = """
        SELECT t.table_name, CONCAT(
            IF(t.table_comment IN ('', 'VIEW'), '', CONCAT('-- ', t.table_comment, '\n')),
            'CREATE ', IF(t.table_type = 'VIEW', 'VIEW', 'TABLE'), ' `', t.table_name, '` (\n  ',
            CONCAT_WS(',\n  ', c.body, k.body), '\n)')
        FROM information_schema.tables t
        JOIN (
          SELECT HEX(table_name) AS owner, GROUP_CONCAT('`', column_name, '` ', column_type,
              IF(is_nullable = 'NO', ' NOT NULL', ''),
              IF(column_comment = '', '', CONCAT(' /* ', column_comment, ' */'))
              ORDER BY ordinal_position SEPARATOR ',\n  ') AS body
          FROM information_schema.columns WHERE table_schema = DATABASE() GROUP BY owner
        ) c ON c.owner = HEX(t.table_name)
        LEFT JOIN (
          SELECT owner, GROUP_CONCAT(line ORDER BY line DESC SEPARATOR ',\n  ') AS body FROM (
            SELECT HEX(table_name) AS owner, CONCAT(IF(constraint_name = 'PRIMARY', 'PRIMARY', 'FOREIGN'), ' KEY (',
                GROUP_CONCAT('`', column_name, '`' ORDER BY ordinal_position SEPARATOR ', '), ')',
                IFNULL(CONCAT(' REFERENCES `', MAX(referenced_table_name), '` (', GROUP_CONCAT(
                  '`', referenced_column_name, '`' ORDER BY ordinal_position SEPARATOR ', '), ')'), '')) AS line
            FROM information_schema.key_column_usage
            WHERE table_schema = DATABASE() AND (constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL)
            GROUP BY owner, constraint_name
          ) each_key GROUP BY owner
        ) k ON k.owner = HEX(t.table_name)
        WHERE t.table_schema = DATABASE() ORDER BY 1"""

    def _connect(self, **more: Any) -> Any:
        at = self.address
        # Without decoders, values stay as the server spells them.
        more.update(at.parameters, conv=encoders)
        return pymysql.connect(
            host=at.host or None,
            port=at.port or 3306,
            user=at.user or None,
            password=at.password.encode(),  # text would be sent as Latin-1
            database=at.database,
            connect_timeout=CONNECT_SECONDS,
            **more,
        )

    def _open(self) -> None:
        self._driver = self._connect(read_timeout=self.timeout + CONNECT_SECONDS)
        if "MariaDB" in self._driver.get_server_info():
            limit = f"max_statement_time = {self._server_milliseconds / 1000}"
        else:
            limit = f"max_execution_time = {self._server_milliseconds}"
        with self._driver.cursor() as cursor:
            cursor.execute(f"SET SESSION {limit}, group_concat_max_len = 1000000")
            if not self.writable:
                # START TRANSACTION READ ONLY would let DROP and TRUNCATE through.
                cursor.execute("SET SESSION TRANSACTION READ ONLY")

    def _execute(self, sql: str) -> Rows:
        cursor = self._driver.cursor(SSCursor)
        cursor.execute(sql)
        rows = self._take(iter(cursor.fetchone, None))
        rows.columns = [column[0] for column in cursor.description or ()]
        rows.changed = -1 if rows.columns else cursor.rowcount
        if rows.has_more and not self.writable:
            # Closing reads all the rows that are left, unless the query is ended first.
            with suppress(pymysql.Error):
                self._interrupt()
            with suppress(pymysql.Error):
                cursor.close()
        cursor.close()
        return rows

    def _interrupt(self) -> None:
        with closing(self._connect(read_timeout=CONNECT_SECONDS)) as other:
            other.query(f"KILL QUERY {self._driver.thread_id()}")

    def _is_lost(self) -> bool:
        return not self._driver.open

    def _explain(self, error: Exception) -> str:
        return str(error.args[-1]) if isinstance(error, pymysql.Error) and error.args else str(error)
