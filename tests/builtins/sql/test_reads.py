import asyncio
import subprocess
import sys

import pytest

from ferrule import Agent, ConfigError
from ferrule.builtins import Surroundings
from ferrule.builtins.drafting import bare_query
from ferrule.builtins.sql import Sql
from ferrule.builtins.sql.address import Address, read_address
from ferrule.builtins.sql.connection import Rows
from ferrule.builtins.sql.schema import Schema
from ferrule.testing import ScriptedModel, call
from tests.builtins.replay import result
from tests.helpers import free_port

ENDLESS = {
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n",
    "postgres": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n",
    "mysql": "SELECT seq AS i FROM seq_1_to_99999999999",
}
SLOW = {
    "sqlite": f"SELECT count(*) FROM orders, ({ENDLESS['sqlite']})",
    "postgres": "SELECT pg_sleep(600)",
    "mysql": "SELECT SLEEP(600)",
}
RUNNING = {
    "postgres": "SELECT 1 FROM pg_stat_activity WHERE query = 'SELECT pg_sleep(600)' AND state = 'active'",
    "mysql": "SELECT 1 FROM information_schema.processlist WHERE info = 'SELECT SLEEP(600)'",
}


async def text(toolset, sql):
    return (await result(toolset, "sql_query", sql=sql)).text


def is_running(database):
    if database.dialect != "sqlite":
        return bool(database.admin(RUNNING[database.dialect]))
    try:
        database.admin("PRAGMA busy_timeout = 0", "BEGIN EXCLUSIVE")
    except Exception as error:
        return "locked" in str(error)
    return False


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.02)


async def test_rows_come_as_csv(database):
    sql = "SELECT name, sum(total) AS spent FROM customers c LEFT JOIN orders ON customer = c.id GROUP BY c.id"

    lines = (await text(database.toolset(), f"-- who?\n{sql} ORDER BY c.id; -- done")).split("\n")

    assert lines[1] in ("Ada,30", "Ada,30.0", "Ada,30.00")
    assert [lines[0], *lines[2:]] == ["name,spent", "李雷,NULL", '"a,""b""",NULL', "(3 rows)"]


async def test_ordinary_reads_are_not_mistaken_for_writes(database):
    own = {
        "sqlite": ["PRAGMA table_info(orders)", "SELECT * FROM json_each('[1]')", "EXPLAIN QUERY PLAN SELECT 1"],
        "postgres": ["SELECT 'infinity'::date, ARRAY[1], '{}'::jsonb ? 'a'", "EXPLAIN (ANALYZE) SELECT 1"],
        "mysql": ["SHOW TABLES", "DESCRIBE orders", "SELECT `id` FROM `orders` LIMIT 1, 1"],
    }
    own["sqlite"] += ["PRAGMA database_list", "PRAGMA main.user_version", "PRAGMA integrity_check(5)"]
    own["postgres"] += ["SHOW timezone", "EXPLAIN (SELECT 1)", "SELECT 'a' LIKE 'nextval%'"]
    own["mysql"] += ["SHOW KEYS FROM orders", "EXPLAIN `orders`", "EXPLAIN EXTENDED SELECT 1"]
    for sql in [
        "SELECT upload_file, budget_lock FROM (SELECT 1 AS upload_file, 2 AS budget_lock) t",
        "SELECT name FROM customers WHERE name LIKE 'A%'",
        "SELECT 'DELETE FROM orders; --' AS last_update, replace('a', 'a', 'b')",
        "WITH big AS (SELECT * FROM orders) SELECT id FROM big UNION SELECT 7",
        "EXPLAIN SELECT * FROM orders",
        *own[database.dialect],
    ]:
        assert (await text(database.toolset(), sql)).endswith(("row)", "rows)")), sql


async def test_a_full_text_table_can_be_searched(sqlite):
    sqlite.admin("CREATE VIRTUAL TABLE notes USING fts5(body)", "INSERT INTO notes VALUES ('green tea')")

    assert await text(sqlite.toolset(), "SELECT body FROM notes WHERE notes MATCH 'tea'") == "body\ngreen tea\n(1 row)"
    assert (await result(sqlite.toolset(), "sql_schema")).text.count("CREATE") == 3


async def test_a_view_shows_its_columns_and_a_broken_one_hides_nothing(sqlite):
    sqlite.admin("CREATE VIEW sales AS SELECT * FROM orders", "CREATE VIEW broken AS SELECT * FROM gone")

    schema = await result(sqlite.toolset(tables="sales"), "sql_schema")

    assert schema.text == "-- Columns: id, customer, total\nCREATE VIEW sales AS SELECT * FROM orders;"


async def test_a_blob_is_given_by_its_size(database):
    blob = {"sqlite": "zeroblob(99)", "postgres": "repeat('a', 99)::bytea", "mysql": "BINARY repeat('a', 99)"}

    assert await text(database.toolset(), f"SELECT {blob[database.dialect]} AS b") == "b\n[99 bytes]\n(1 row)"


async def test_nothing_found_is_not_a_failure(database):
    empty = await result(database.toolset(), "sql_query", sql="SELECT * FROM orders WHERE id = 0")
    wrong = await result(database.toolset(), "sql_query", sql="SELECT price FROM orders")

    assert (empty.ok, empty.text) == (True, "The query ran and found no rows.")
    assert not wrong.ok and "price" in wrong.text


async def test_endless_rows_and_long_values_are_cut(database):
    toolset = database.toolset(max_rows=2, max_cell_chars=20)

    assert (await text(toolset, ENDLESS[database.dialect])).startswith("i\n1\n2\n(The first 2 rows; there are more.")
    assert await text(toolset, f"SELECT '{'x' * 99}' AS v") == f"v\n{'x' * 20}[cut; 99 characters in all]\n(1 row)"


async def test_a_slow_query_is_stopped(database):
    assert "stopped after 1 s" in await text(database.toolset(timeout=1), SLOW[database.dialect])
    assert not is_running(database)


async def test_cancelling_stops_the_query_on_the_server(database):
    task = asyncio.create_task(text(database.toolset(timeout=600), SLOW[database.dialect]))
    await until(lambda: is_running(database))

    task.cancel()

    with pytest.raises(asyncio.CancelledError):
        await task
    await until(lambda: not is_running(database))


async def test_a_lost_connection_is_not_blamed_on_the_query(served):
    task = asyncio.create_task(text(served.toolset(), SLOW[served.dialect]))
    await until(lambda: is_running(served))

    if served.dialect == "postgres":
        served.admin(RUNNING["postgres"].replace("SELECT 1", "SELECT pg_terminate_backend(pid)"))
    else:
        served.admin(f"KILL {served.admin(RUNNING['mysql'].replace('SELECT 1', 'SELECT id'))[0][0]}")

    assert (await task).startswith("The connection to the database was lost")


async def test_a_key_of_two_columns_stays_one_key(database):
    database.admin(
        "CREATE TABLE seats (b INTEGER, a INTEGER, PRIMARY KEY (a, b))",
        "CREATE TABLE tickets (x INTEGER, y INTEGER, FOREIGN KEY (x, y) REFERENCES seats (a, b))",
    )

    schema = (await result(database.toolset(), "sql_schema")).text.replace("`", "").replace(" (", "(")

    assert "PRIMARY KEY(a, b)" in schema and "FOREIGN KEY(x, y) REFERENCES seats(a, b)" in schema


@pytest.mark.real_program
async def test_tables_that_differ_in_case_keep_their_own_columns(mysql):
    if mysql.admin("SELECT @@lower_case_table_names") != [(0,)]:
        pytest.skip("this file system has no such tables")
    mysql.admin("CREATE TABLE Orders (x TEXT)")

    assert (await result(mysql.toolset(), "sql_schema", tables=["Orders"])).text == (
        "CREATE TABLE `Orders` (\n  `x` text\n);"
    )


def test_a_table_is_found_without_its_schema_and_in_a_chinese_sentence():
    names = ['"订单"', "users", "sales.leads", "old.leads", "lead"]
    schema = Schema(Rows(rows=[[name, ""] for name in names]), (), {})

    assert schema.find(["Leads"]) == schema.named_in("leads") == ["sales.leads", "old.leads"]
    assert schema.named_in("sales.leads, public.users") == ["users", "sales.leads"]
    assert schema.named_in("需要订单和users表") == ['"订单"', "users"]


async def test_the_schema_has_columns_keys_and_comments(database):
    toolset = database.toolset(table_comments={"Orders": "Totals are in euros."})

    whole = (await result(toolset, "sql_schema")).text.replace("`", "")
    one = (await result(toolset, "sql_schema", tables=["CUSTOMERS"])).text
    wrong = await result(toolset, "sql_schema", tables=["order"])
    limited = (await result(database.toolset(tables="customers"), "sql_schema")).text

    assert "-- Totals are in euros.\nCREATE TABLE orders (" in whole
    assert "FOREIGN KEY (customer) REFERENCES customers" in whole and "PRIMARY KEY" in whole
    assert one == limited and "NOT NULL" in one and "orders" not in one
    assert not wrong.ok and "Did you mean orders?" in wrong.text


async def test_a_password_works_and_stays_out_of_errors(served):
    assert "CREATE TABLE" in (await result(served.toolset(url=served.reader_url), "sql_schema")).text
    scheme, place = served.url.partition("://")[0], served.url.partition("@")[2]

    for where in (place, f"127.0.0.1:{free_port()}/shop"):
        failure = await text(served.toolset(url=f"{scheme}://reader:h@nt3r@{where}"), "SELECT 1")
        assert failure.startswith("Cannot open the database") and "nt3r" not in failure


async def test_a_missing_or_foreign_file_is_named_and_none_is_made(sqlite, monkeypatch):
    monkeypatch.chdir(sqlite.folder)
    toolset = sqlite.toolset(url="sqlite:///typo.db", writes=True)

    assert f"there is no file {sqlite.folder / 'typo.db'}" in await text(toolset, "SELECT 1")
    assert not list(sqlite.folder.iterdir())
    (sqlite.folder / "typo.db").write_text("id,name\n" * 50)
    assert "Cannot open the database: file is not a database" in await text(toolset, "SELECT 1")


async def test_text2sql_is_grounded_and_learns_from_an_error(database):
    good = "SELECT count(*) AS n FROM orders"
    drafts = ["SQLQuery: SELECT price FROM orders", f"Sorry.\n```sql\n{good}\n```\nThis counts them."]
    model = ScriptedModel([call("text2sql", query="How many orders?"), *drafts, "Three."])

    run = await Agent(model, tools=[database.toolset()], mode="read_only").run("Go.")

    assert run.tool_results[0].text == f"Query:\n{good}\n\nResult:\nn\n3\n(1 row)"
    assert "total" in model.requests[1].instructions
    assert "SELECT price FROM orders\nError: The database refused" in model.requests[2].messages[0].text


async def test_a_large_schema_is_narrowed_first(sqlite):
    columns = ", ".join(f"column_{number} TEXT" for number in range(200))
    sqlite.admin(*(f"CREATE TABLE wide_{number} ({columns})" for number in range(5)))
    model = ScriptedModel([call("text2sql", query="How many?"), "`Orders`.", "SELECT count(*) FROM orders", "Three."])

    run = await Agent(model, tools=[sqlite.toolset()]).run("Go.")

    assert run.tool_results[0].ok
    assert "total" in model.requests[2].instructions and "wide_" not in model.requests[2].instructions
    assert (await result(sqlite.toolset(), "sql_schema")).text.startswith("There are 7 tables.")


@pytest.mark.parametrize(
    "query", ["SELECT `a`\nFROM `b`", "SELECT\n sql::text,\n\n answer::int", "query:latency:p99", "answer:total", "up"]
)
@pytest.mark.parametrize(
    "reply",
    [
        "{}",
        "```\n{}\n```",
        "Here:\r\n```SQL\r\n{}\r\n```\r\nDone.",
        "```promql\n{}",
        "```sql {}```",
        "Question: which?\nSQLQuery: {}\nSQLResult: 3\nAnswer: three",
        "**PromQL:** {}\n\nExplanation: so.",
        "SQL：{}",
        "{}\nAnswer: three",
        "Here is the query:\n\n{}\n\nThis query counts them.",
        "{};\nThe result is a count.",
        "查询语句如下：\n{}；\n\n该查询返回数量。",
        "SQL查询：{}",
        "The table:\n```\nid|name\n```\nThe query:\n``` sqlite\n{}\n```",
        "```{}\n```",
        "~~~sql\n{}\n~~~",
        "<sql>{}</sql>",
        "sql\n{}",
    ],
)
def test_a_query_is_taken_out_of_its_wrapping(reply, query):
    assert bare_query(reply.format(query)) == query


SCHEMA = "CREATE TABLE orders (\n  id INTEGER,\n  total DECIMAL(9, 2)\n);"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(total) FROM orders",
        "select id\n\nfrom orders\nwhere note = 'Paid; Thank you.\n\nCome again.\n' and id in (\n  select 1)",
        "WITH big(n) AS (\nSELECT 1\n)\nSELECT n FROM big",
    ],
)
@pytest.mark.parametrize(
    "reply",
    [
        "The prices have to be added up.\n\n{};",
        "With the table orders, it's easy.\r\nSelect the totals and add them.\r\n{}",
        "Two steps\n1. Find the rows\n2. Add them\n\n{};\nThat gives the sum.",
        "需要求和。\n{}\n\n结果是总额。",
        "{}\n\nLet me know if you need more!",
        f"Given\n```sql\n{SCHEMA}\n```\nuse\n```sql\n{{}};\n```",
        f"Given\n```sql\n-- The schema\n{SCHEMA}\nINSERT INTO orders VALUES (1, 2);\n```\nuse\n```\n{{}}\n```",
        f"Given\n```sql\n{SCHEMA}\n```\nthe query is\n\n{{}}",
        f"```sql\n{SCHEMA}\n\n{{}}\n```",
        f"The table is\n{SCHEMA}\nSo we need\n{{}}",
        "```\nid | total\n```\n```\n{}\n```\n```\n741\n```",
        "This failed:\n```sql\nSELECT price FROM orders;\n```\nSo:\n```sql\n{}\n```",
    ],
)
def test_sql_is_found_among_sentences_and_quoted_tables(reply, query):
    assert bare_query(reply.format(query), failed={"SELECT price FROM orders"}) == query


@pytest.mark.parametrize("reply", ["Add them up. SELECT a FROM b;", "I would run `SELECT a FROM b` for that."])
def test_sql_is_found_within_a_line(reply):
    assert bare_query(reply) == "SELECT a FROM b"


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO old\nSELECT * FROM orders",
        "CREATE TABLE old (id) AS\nSELECT id FROM orders",
        "DELETE FROM orders WHERE id IN (\nSELECT 1)",
        "UPDATE orders o SET total = (\nSELECT 1)",
        "VALUES (1) UNION\nSELECT 2",
        "SELECT 1;\nDROP TABLE orders",
        "EXPLAIN\nSELECT 1",
        "-- Add them up.\nSELECT 1",
        "SELECT 'Run this: SELECT 2'",
    ],
)
def test_a_part_of_a_statement_is_never_taken_for_the_query(sql):
    assert bare_query(sql) == bare_query(f"```sql\n{sql}\n```") == sql


@pytest.mark.parametrize(
    "reply", ["Sure! The query is `sum(up)`, which adds.", '```json\n{"query": "sum(up)"}\n```', '"sum(up)"']
)
def test_a_query_is_taken_out_of_a_sentence_or_json(reply):
    assert bare_query(reply) == "sum(up)"


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("SQLite+aiosqlite:////data/a%20b.db?cache=shared", Address("sqlite", "/data/a b.db")),
        ("postgres://u:p%40@[::1]:6/d?sslmode=a", Address("postgres", "d", "::1", 6, "u", "p@", {"sslmode": "a"})),
        ("mysql+pymysql://u:a@b#c/?@h/d?charset=gbk", Address("mysql", "d", "h", None, "u", "a@b#c/?")),
        ("postgres://u@h:6/d?password=p@ss", Address("postgres", "d", "h", 6, "u", "p@ss")),
        ("postgres://u:p@h/d?user=me@x", Address("postgres", "d", "h", None, "u", "p", {"user": "me@x"})),
    ],
)
def test_urls_are_read_as_people_write_them(url, address):
    assert read_address(url) == address


@pytest.mark.parametrize(
    "url",
    [
        "",
        "shop.db",
        "sqlite://shop.db",
        "oracle://u:pw1@h/d",
        "mysql://u:pw1@h",
        "mysql://u:pw1/d",
        "mysql://h/d?pw1=1",
    ],
)
def test_a_bad_url_gets_a_remedy_and_is_not_quoted(url):
    with pytest.raises(ConfigError, match=r"tools\.sql\.url") as caught:
        Sql(Surroundings({"url": url}))

    assert "pw1" not in str(caught.value)


def test_making_the_toolset_loads_no_parser_or_driver():
    code = (
        "import sys; from ferrule.builtins import SHIPPED, Surroundings\n"
        "SHIPPED['sql'].make(Surroundings({'url': 'postgresql://127.0.0.1/d'}))\n"
        "print({'sqlglot', 'psycopg', 'pymysql'} & sys.modules.keys())"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    "reply",
    [
        "The query is {};",
        "{};\n\nLet me know if you need more",
        "{};\n- `sum` adds them",
        "```sql\n-- orders(total)\n```\n```sql\n{}\n```",
        "```sql\nCREATE TABLE orders (total INT);\nCREATE INDEX i ON orders (total);\n```\n```sql\n{}\n```",
    ],
)
def test_loose_remarks_and_a_sketched_schema_are_no_part_of_the_query(reply):
    assert bare_query(reply.format("SELECT sum(total) FROM orders")) == "SELECT sum(total) FROM orders"
