"""Each way to write is tried on the whole tool, and on each layer alone. The statements are model-written."""

import shutil
from contextlib import suppress
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule import Agent
from ferrule.builtins import Surroundings
from ferrule.builtins.drafting import QueryError
from ferrule.builtins.sql import Sql
from ferrule.builtins.sql.address import read_address
from ferrule.builtins.sql.statement import read_statement
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.builtins.replay import result

COMMON = [
    "DELETE FROM orders",
    "/* SELECT */ uPdAtE orders SET total = 0",
    "INSERT INTO customers SELECT 9, 'x'",
    "DROP TABLE orders",
    "CREATE TABLE copied AS SELECT * FROM orders",
    "ALTER TABLE orders ADD COLUMN extra INTEGER",
    "SELECT 1; DELETE FROM orders",
    "COMMIT; DELETE FROM orders; COMMIT",
]
CONNECTION_STOPS = {
    "sqlite": [
        *COMMON,
        "WITH one AS (SELECT 1) DELETE FROM orders",
        "ATTACH '{folder}/new.db' AS new",
        "VACUUM INTO '{folder}/new.db'",
        "PRAGMA user_version = 7",
        "PRAGMA user_version(7)",
        "PRAGMA journal_mode /* */ = WAL",
        "PRAGMA query_only = OFF",
        "CREATE TEMP TABLE copied (a)",
        "SELECT load_extension('{folder}/none')",
    ],
    "postgres": [
        *COMMON,
        "TRUNCATE orders",
        "WITH d AS (DELETE FROM orders RETURNING *) SELECT * FROM d",
        "SELECT * INTO copied FROM orders",
        "EXPLAIN ANALYZE DELETE FROM orders",
        "EXPLAIN (ANALYZE, COSTS off) DELETE FROM orders",
        "DO $$ BEGIN DELETE FROM orders; END $$",
        "SELECT * FROM orders FOR UPDATE",
        "SELECT set_config('transaction_read_only', 'off', true)",
        "SET TRANSACTION READ WRITE",
        "SHOW timezone; DELETE FROM orders",
    ],
    "mysql": [
        *COMMON,
        "TRUNCATE orders",
        "REPLACE INTO customers VALUES (1, 'x')",
        "RENAME TABLE orders TO copied",
        "ANALYZE DELETE FROM orders",
        "/*! DELETE FROM orders */",
    ],
}
CONNECTION_MISSES = {
    "sqlite": [],
    "postgres": [
        "COPY orders TO '{folder}/orders.csv'",
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT ('PG_VERSION'::text).pg_read_file",
        "SELECT U&\"pg_read_fil\\0065\"('PG_VERSION')",
        "SELECT query_to_xml('SELECT pg_read' || '_file(''PG_VERSION'')', true, true, '')",
    ],
    "mysql": [
        "SELECT * FROM orders INTO OUTFILE '{folder}/a'",
        "SELECT 1 INTO DUMPFILE '{folder}/b'",
        "SELECT 1 /*! INTO OUTFILE '{folder}/c' */",
        "SELECT 1 /*M!100000 INTO OUTFILE '{folder}/d' */",
        "SELECT 1 -- \r'\nINTO OUTFILE \"{folder}/e\" -- '",
        "SET STATEMENT tx_read_only=0 FOR TRUNCATE orders",
        "SET STATEMENT tx_read_only=0 FOR DELETE FROM orders",
    ],
}


def tricks(database, *kinds):
    return [sql.format(folder=database.folder) for kind in kinds for sql in kind[database.dialect]]


async def state(database):
    schema = await result(database.toolset(), "sql_schema")
    rows = database.admin("SELECT * FROM orders"), database.admin("SELECT * FROM customers")
    return schema.text, rows, list(database.folder.iterdir())


async def unparsed(database, sql, url=None):
    driver = import_module(f"ferrule.builtins.sql.{database.dialect}").Driver
    return await driver(read_address(url or database.url), database.folder, 20).run(sql)


async def test_every_trick_is_refused_even_for_an_account_that_may_do_anything(database):
    before = await state(database)

    for sql in tricks(database, CONNECTION_STOPS, CONNECTION_MISSES):
        refusal = await result(database.toolset(), "sql_query", sql=sql)
        assert not refusal.ok and refusal.text.startswith("The SQL did not run"), sql

    assert await state(database) == before


async def test_the_connection_alone_refuses_writes(database):
    before = await state(database)

    for sql in tricks(database, CONNECTION_STOPS):
        reasons = r"read.?only|READ ONLY|not authorized|denied|one statement|multiple commands|near 'DELETE|before any"
        with pytest.raises(QueryError, match=reasons):
            await unparsed(database, sql)

    assert await state(database) == before


async def test_a_select_only_account_stops_what_the_connection_misses(served):
    before = await state(served)

    for sql in tricks(served, CONNECTION_MISSES):
        with pytest.raises(QueryError, match=r"denied|must be superuser"):
            await unparsed(served, sql, served.reader_url)
    assert await state(served) == before

    for sql in tricks(served, CONNECTION_MISSES):
        with suppress(QueryError):  # a statement without rows is reported as failed after it has run
            await unparsed(served, sql)
    assert list(served.folder.iterdir())


@pytest.mark.real_program
async def test_reading_a_file_in_mysql_is_stopped_by_the_parser_and_by_the_account(mysql):
    (mysql.folder / "note").write_text("hi")
    sql = f"SELECT LOAD_FILE('{mysql.folder}/note')"

    assert "it holds LOAD_FILE" in (await result(mysql.toolset(), "sql_query", sql=sql)).text
    for gap in (" ", "/**/", " -- a\n", "#a\n"):
        assert (
            "it holds LOAD_FILE"
            in (await result(mysql.toolset(), "sql_query", sql=sql.replace("(", f"{gap}(", 1))).text
        )
    assert (await unparsed(mysql, sql, mysql.reader_url)).rows == [[None]]
    assert (await unparsed(mysql, sql)).rows == [["0x6869"]]


@pytest.mark.real_program
async def test_only_the_account_stops_a_stored_function_that_reads_a_file(postgres):
    postgres.admin("CREATE FUNCTION peek() RETURNS text LANGUAGE sql AS $$ SELECT pg_read_file('PG_VERSION') $$")

    assert (await result(postgres.toolset(), "sql_query", sql="SELECT peek()")).ok
    assert "denied" in (await result(postgres.toolset(url=postgres.reader_url), "sql_query", sql="SELECT peek()")).text


@pytest.mark.real_program
async def test_a_comment_that_the_server_ends_elsewhere_hides_no_statement(mysql):
    sql = "-- \rSELECT '\nSET STATEMENT tx_read_only=0 FOR TRUNCATE orders -- '"

    await result(mysql.toolset(), "sql_query", sql=sql)

    assert mysql.admin("SELECT count(*) FROM orders") == [(3,)]


WORDS = "SELECT EXPLAIN DELETE FROM WITH INTO PRAGMA SHOW AS t 1 * ( ) ; ' \" ` $$ /* */ -- # \n , . \\ { }"


@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=8), st.sampled_from(list(CONNECTION_STOPS)))
def test_the_parser_judges_or_refuses_any_text(words, dialect):
    with suppress(QueryError):
        statement = read_statement(" ".join(words), dialect)
        assert statement.text in " ".join(words)
        assert statement.effect or not statement.text.startswith("DELETE")


async def attempt(toolset, sql, answer=True, **options):
    asked = []
    model = ScriptedModel([call("sql_query", sql=sql), "Done."])
    agent = Agent(model, tools=[toolset], approve=lambda question: asked.append(question.preview) or answer, **options)
    return (await agent.run("Go.")).tool_results[0], asked


async def test_a_write_needs_the_setting_and_a_yes(database):
    sql, writing = "DELETE FROM orders WHERE customer = 1", database.toolset(writes=True)

    refusal, asked = await attempt(database.toolset(), sql, mode="full")
    assert "tools.sql.writes" in refusal.text and not asked
    refusal, asked = await attempt(writing, sql, mode="read_only", allow=["sql_*"])
    assert "read_only mode" in refusal.text and not asked
    refusal, asked = await attempt(writing, sql, answer=False)
    assert not refusal.ok and asked == [sql]
    assert not (await result(writing, "sql_query", sql=sql)).ok
    assert not (await attempt(writing, f"{sql}; {sql}"))[0].ok
    assert database.admin("SELECT count(*) FROM orders") == [(3,)]

    done, asked = await attempt(writing, sql)
    assert (done.text, asked) == ("Committed. 2 rows affected.", [sql])
    assert database.admin("SELECT count(*) FROM orders") == [(1,)]


async def test_a_write_is_whole_although_its_rows_are_cut(database):
    done, _ = await attempt(database.toolset(writes=True, max_rows=1), "DELETE FROM orders RETURNING id")

    assert done.text.endswith("id\n1\n(It returned more rows than these.)")
    assert database.admin("SELECT count(*) FROM orders") == [(0,)]


@pytest.mark.parametrize("mode", ["read_only", "auto", "full"])
async def test_a_read_never_asks(sqlite, mode):
    done, asked = await attempt(sqlite.toolset(writes=True), "SELECT count(*) AS n FROM orders", mode=mode)

    assert (done.text, asked) == ("n\n3\n(1 row)", [])


async def test_text2sql_never_writes(sqlite):
    model = ScriptedModel([call("text2sql", query="Delete the orders."), *["DELETE FROM orders"] * 3, "Done."])

    run = await Agent(model, tools=[sqlite.toolset(writes=True)], mode="full").run("Go.")

    assert run.tool_results[0].text.startswith("No working query came in 3 tries")
    assert sqlite.admin("SELECT count(*) FROM orders") == [(3,)]


async def test_a_write_is_not_repeated_after_a_crash(sqlite, tmp_path):
    class Crashing(Sql):
        async def call_tool(self, name, arguments, context):
            done = await super().call_tool(name, arguments, context)
            shutil.copytree(tmp_path / "live", tmp_path / "left")  # what a crash at this moment leaves
            return done

    model = ScriptedModel([call("sql_query", sql="UPDATE orders SET total = total + 1"), "Done.", "Resumed."])
    toolset = Crashing(Surroundings({"url": sqlite.url, "writes": True}))
    with SqliteStore(tmp_path / "live/sessions.db") as store:
        await Agent(model, tools=[toolset], mode="full").run("Go.", session=store.session("s"))

    with SqliteStore(tmp_path / "left/sessions.db") as store:
        await Agent(model, tools=[sqlite.toolset(writes=True)], mode="full").resume(store.session("s"))

    assert "outcome is unknown" in model.requests[-1].messages[-1].text
    assert sqlite.admin("SELECT total FROM orders WHERE id = 1") == [(10.25,)]
