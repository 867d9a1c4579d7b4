"""The `sql` toolset. The parser and a driver load at the first call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ferrule.builtins import Surroundings
from ferrule.builtins.drafting import QueryError, draft_and_run
from ferrule.builtins.options import option, read_options, secret
from ferrule.builtins.sql.address import EXAMPLES, read_address
from ferrule.builtins.sql.connection import Connection
from ferrule.builtins.sql.results import receipt, table
from ferrule.builtins.sql.schema import Schema
from ferrule.errors import ConfigError, ToolError
from ferrule.support.packages import how_to_install
from ferrule.support.threads import in_thread
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.schema import object_schema

if TYPE_CHECKING:
    from ferrule.builtins.sql.statement import Statement

_DATABASES = {
    "sqlite": ("SQLite", "sqlite3"),
    "postgres": ("PostgreSQL", "psycopg"),
    "mysql": ("MySQL", "pymysql"),
}
_TABLES = {
    "type": "array",
    "items": {"type": "string", "minLength": 1},
    "maxItems": 50,
    "description": "Only these tables. Leave it out for all.",
}
_SQL = {"type": "string", "minLength": 1, "maxLength": 50_000, "description": "One statement."}
_QUESTION = {"type": "string", "minLength": 1, "maxLength": 4000, "description": "The question, in plain words."}
_CHOOSE = "Which of these tables are needed to answer the question? Reply with their names alone."


@dataclass(frozen=True, slots=True)
class SqlOptions:
    url: str = secret()
    model: str = ""
    max_rows: int = option(50, least=1, most=10_000)
    max_cell_chars: int = option(1000, least=20)
    timeout: float = option(30, least=0.1, most=3600)
    tables: tuple[str, ...] = ()
    table_comments: Mapping[str, str] = field(default_factory=dict)
    writes: bool = False


class Sql(Toolset):
    """Query a SQLite, PostgreSQL or MySQL database."""

    name = "sql"

    def __init__(self, surroundings: Surroundings) -> None:
        self._options = options = read_options(SqlOptions, self.name, surroundings.settings)
        if not options.url:
            raise ConfigError(f"Set tools.sql.url to a database, such as {EXAMPLES}.")
        self._address = read_address(options.url)
        self._title, package = _DATABASES[self._address.dialect]
        if not find_spec(package):
            raise ConfigError(f"{self._title} needs {package}. {how_to_install(package)}")
        writes = "A statement that writes needs the user's approval." if options.writes else "It cannot write."
        # Longer than the query's own limit, whose message says more.
        make = partial(Tool, read_only=True, timeout=options.timeout + 120)
        show = "Show the database's tables, columns and keys. Use it before you write SQL."
        run = f"Run one {self._title} statement that you wrote, and get up to {options.max_rows} rows as CSV. {writes}"
        ask = "Answer a question from the database when you do not know its tables. Gives the SQL used and its rows."
        query = make(
            "sql_query",
            run,
            object_schema({"sql": _SQL}, "sql"),
            self._query,
            parameter_aliases={"query": "sql"},
            exclusive=options.writes,
            review=self._review if options.writes else None,
            preview=lambda arguments, context: str(arguments["sql"]),
        )
        query.may_write = options.writes
        schema = make("sql_schema", show, object_schema({"tables": _TABLES}), self._show_schema)
        text2sql = make("text2sql", ask, object_schema({"query": _QUESTION}, "query"), self._answer)
        super().__init__(tools=[schema, query, text2sql])

    async def _show_schema(self, context: Context, tables: Sequence[str] = ()) -> str:
        schema = await self._schema(context)
        if not schema.names:
            return "The database has no tables that this account can read."
        if not tables and schema.is_large:
            return f"There are {len(schema.names):,} tables. Pass some as tables for their columns.\n{schema.outline()}"
        return schema.define(schema.find(tables) or schema.names)

    async def _review(self, arguments: Mapping[str, Any], context: Context) -> str | None:
        statement = await self._parse(arguments["sql"])
        return "it may change the database" if statement.effect and context.mode != "read_only" else None

    async def _query(self, context: Context, sql: str) -> str:
        if not self._options.writes:
            return await self._read(context, "Only reads run, unless the user sets tools.sql.writes.", sql)
        if context.mode == "read_only":
            return await self._read(context, "Only reads run in read_only mode.", sql)
        if not context.approved or not (statement := await self._parse(sql)).effect:
            return await self._read(context, "Nobody has approved it.", sql)
        return receipt(await (await self._connection(context, writable=True)).run(statement.text))

    async def _answer(self, context: Context, query: str) -> str:
        schema, model = await self._schema(context), self._options.model
        if not (names := schema.names):
            raise ToolError("The database has no tables that this account can read. Tell the user.")
        if schema.is_large:
            reply = await context.ask(query, instructions=f"{_CHOOSE}\n\n{schema.outline()}", model=model or None)
            if not (names := schema.named_in(reply) or schema.named_in(query)):
                raise ToolError("No table seems to fit the question. Name one in it, or look with sql_schema.")
        # It never writes: the user would have approved a question, not a statement.
        run = partial(self._read, context, "Write a SELECT.")
        facts = f"Use only these tables and columns:\n{schema.define(names)}"
        return await draft_and_run(context, query, run, language=f"{self._title} SELECT", facts=facts, model=model)

    async def _read(self, context: Context, remedy: str, sql: str) -> str:
        statement = await self._parse(sql)
        if statement.effect:
            raise QueryError(f"The SQL did not run: {statement.effect}. {remedy}")
        return table(await (await self._connection(context)).run(statement.text))

    async def _parse(self, sql: str) -> Statement:
        def parse() -> Statement:
            from ferrule.builtins.sql.statement import read_statement

            return read_statement(sql, self._address.dialect)

        return await in_thread(parse)

    async def _schema(self, context: Context) -> Schema:
        connection = await self._connection(context)
        connection.max_rows = connection.max_cell = None
        return Schema(await connection.run(connection.schema_query), self._options.tables, self._options.table_comments)

    async def _connection(self, context: Context, *, writable: bool = False) -> Connection:
        options = self._options
        module = await in_thread(partial(import_module, f"{__name__}.{self._address.dialect}"))
        driver: type[Connection] = module.Driver
        return driver(
            self._address, context.workspace, options.timeout, writable, options.max_rows, options.max_cell_chars
        )
