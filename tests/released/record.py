"""How the fixtures of format 1 were made: by using commit e632d90, with a scripted model.

Run this only with a released version, and only to add the fixtures of a new format under new names. A fixture is never
recorded again: a test that fails on one has found a change that would break what users have stored.

    git archive RELEASE src | tar -x -C OLD
    PYTHONPATH=OLD/src python -m tests.released.record OUTPUT_FOLDER
"""

import asyncio
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psycopg

import ferrule as released
from ferrule.cluster import Cluster
from tests.cluster.support import Temporal, Workers, wait_until
from tests.helpers import ROOT, ScriptedServer, calls, refuses, save, says
from tests.postgres import running_postgres
from tests.released.support import (
    HERE,
    PICTURE,
    RECORDED_IN,
    SERVER,
    WORKER,
    answer,
    every_flag,
    output_of,
    reach,
    serve,
)

TOP, MODEL = Path(RECORDED_IN), ("-m", "openai:shop")


def sessions(model):
    def run(name, *arguments, replies=(), **options):
        model.replies += replies
        output_of("run", "-s", name, *arguments, **options)
        assert not model.replies

    replies = [calls("catalogue", lines=100), calls("pay", amount=5)]
    attached = ["--attach", "order.txt", "--attach", "label.png"]
    run("waiting", "Buy this.", *every_flag(model), *attached, "--ask-later", replies=replies, status=3)
    replies = [calls("call_agent", agent_name="clerk", instruction="Pay 7."), calls("pay", amount=7)]
    team = ["-a", "lead.md", "--team", "clerk.md", "--ask", "pay", "--ask-later"]
    run("team", "Settle up.", *MODEL, *team, replies=replies, status=3)
    tools = [*MODEL, "-t", "counter.py"]
    run("interrupted", "Ship it.", *tools, "--mode", "full", replies=[calls("ship", item="tea")], status=9)
    rules = ["--mode", "read_only", "--ask", "price", "--deny", "catalogue", "--team", "clerk.md"]
    run("restricted", "Only look.", *MODEL, "-a", "lead.md", *rules, replies=[says("I will.")])
    text = ["--dialect", "hermes", "--prompt-template", "template.txt", "--reasoning-prefilled"]
    run("template", "Any tea?", *MODEL, "-t", "calculate", *text, replies=[refuses(400, "no")], status=1)
    run("hidden", "Hello.", *MODEL, "--base-url", f"{model.url}?key=none", replies=[refuses(400, "no")], status=1)

    few = {"FERRULE_TOOL_SEARCH": "3"}
    run("long", "Fill the basket.", *tools, replies=[calls("pick", item="tea"), says("Tea. " * 400)], env=few)
    replies = [refuses(400, "Too long.", "context_length_exceeded"), says("Tea is in the basket."), refuses(400, "no")]
    run("long", "Add a cup.", *tools, "--max-steps", 2, replies=replies, env=few, status=1)
    model.replies += [calls("pick", item="cup"), refuses(400, "no")]
    output_of("sessions", "resume", "long", env=few, status=1)

    replies = [calls("price", item="tea"), calls("price", item="cup")]
    run("renewed", "Wrap the cheaper.", *tools, "--max-steps", 2, replies=replies, status=1)
    model.replies += [calls("wrap", item="cup")]
    output_of("sessions", "resume", "renewed", "--ask-later", status=3)

    run("platform", "One.", "-m", "diary", "-t", "calculate", "--instructions", "Keep a diary.")

    model.replies += [calls("wrap", item="tea"), calls("pay", amount=9)]
    with serve(*SERVER) as api:
        asked = {"session": "served", "prompt": "A present.", "model": "openai:chosen", "tools": ["wrap", "pay"]}
        run = api.post("/api/runs", json=asked).json()["id"]
        answer(api, run, "always")
        wait_until(lambda: [one["name"] for one in reach(api, run, "waiting")["questions"]] == ["pay"])


def jobs(model, temporal, url):
    async def submit(id, prompt, **options):
        async with Cluster(temporal.address, mode="auto", ask=["pay"], deny=["refund"]) as cluster:
            cluster.detach()
            with suppress(TimeoutError, released.ApprovalPending):
                await asyncio.wait_for(cluster.run(prompt, id=id, session=id, **options), 4)

    def count_jobs():
        with psycopg.connect(url) as connection:
            return connection.execute("SELECT count(*) FROM ferrule_jobs").fetchone()[0]

    workers = Workers(temporal.address, Path.cwd())
    try:
        workers.start(*WORKER)
        model.replies += [calls("pay", amount=3), calls("ship", item="tea")]
        asyncio.run(submit("job-waiting", "Pay 3.", model="openai:chosen"))
        asyncio.run(submit("job-running", "Ship it."))
    finally:
        workers.stop()
    chosen = {"model": "openai:chosen", "tools": ["price", "pay", "refund"], "attachments": ["label.png"]}
    asyncio.run(submit("job-queued", "Pay 4.", **chosen))
    earlier = [("system", "Answer as a till."), ("user", "Hello."), ("assistant", "Welcome."), ("user", "The total?")]
    schema = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
    body = {"model": "ferrule", "messages": [{"role": role, "content": text} for role, text in earlier]}
    body |= {"temperature": 0.5, "max_tokens": 64, "stop": ["END"]}
    body["response_format"] = {"type": "json_schema", "json_schema": {"name": "sum", "schema": schema}}
    with ThreadPoolExecutor() as pool, serve(*MODEL, "--temporal", temporal.address) as api:
        pool.submit(api.post, "/v1/chat/completions", json=body)
        wait_until(lambda: count_jobs() == 4)


def home(model):
    output_of("trust")
    output_of("tools", "new", "greet")
    output_of("kb", "add", "handbook", "handbook", "--description", "Rules for staff")
    for flags, title, content in (
        (("-t", "memory"), "Ada's 茶", "Green, no sugar."),
        (("-a", "porter.md"), "door", "Blue."),
    ):
        model.replies += [calls("save_memory", title=title, content=content), says("Saved.")]
        output_of("run", "Remember.", *MODEL, *flags, "--no-record")


def sqlite_dump(path):
    """Unlike `iterdump`, it leaves text in a blob readable."""

    def readable(found):
        with suppress(UnicodeDecodeError):
            if (text := bytes.fromhex(found[1]).decode()).isprintable():
                return "CAST('{}' AS BLOB)".format(text.replace("'", "''"))
        return found[0]

    with closing(sqlite3.connect(path)) as connection:
        marks = ("application_id", "user_version", "journal_mode")
        lines = [f"PRAGMA {mark} = {connection.execute(f'PRAGMA {mark}').fetchone()[0]};" for mark in marks]
        # The rows of a knowledge base's FTS5 table are dumped twice: the tables behind it hold them too.
        lines += [line for line in connection.iterdump() if not line.startswith('INSERT INTO "words" ')]
    return re.sub(r"X'([0-9A-F]+)'", readable, "\n".join([*lines, ""]))


def postgres_dump(server, url):
    command = [server.programs / "pg_dump", "--inserts", "--no-owner", url]
    dump = subprocess.check_output(command, env={"PGOPTIONS": "-c bytea_output=escape"}, encoding="utf-8")
    return re.sub(r"(?m)^(--.*|\\(un)?restrict .*|SET \w+_timeout.*)?\n", "", dump)


def main(output):
    assert not Path(released.__file__).is_relative_to(ROOT), "put a released version on PYTHONPATH"
    print("Recording with", released.__file__)
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH")}
    os.environ.clear()
    os.environ.update(kept, HOME=str(TOP), FERRULE_HOME=str(TOP / "home"), FERRULE_EMBEDDINGS="off")
    for folder in ("shop", "office"):
        shutil.copytree(HERE / folder, TOP / folder)
    (TOP / "shop/label.png").write_bytes(PICTURE)
    shutil.copy(HERE / "shop/diary.py", save(TOP / "home/models/diary.py", ""))
    with ScriptedServer() as model, running_postgres() as server, server.database() as url:
        os.environ.update(OPENAI_BASE_URL=model.url, OLLAMA_HOST=model.root)
        os.chdir(TOP / "shop")
        sessions(model)
        save(output / "sessions-1.sqlite.sql", sqlite_dump(TOP / "home/sessions.db"))

        os.environ["FERRULE_STORE"] = url
        sessions(model)
        temporal = Temporal(TOP).start()
        try:
            jobs(model, temporal, url)
        finally:
            temporal.stop()
        save(output / "sessions-and-jobs-1.postgres.sql", postgres_dump(server, url))

        del os.environ["FERRULE_STORE"]
        shutil.rmtree(TOP / "home")
        os.chdir(TOP / "office")
        shutil.copy(HERE / "home-1/config.yaml", save(TOP / "home/config.yaml", ""))
        os.environ["SHOP_URL"] = model.root
        home(model)
        save(output / "knowledge-1.sql", sqlite_dump(TOP / "home/knowledge/handbook.db"))
        left_out = shutil.ignore_patterns("knowledge", "*.lock", "__pycache__")
        shutil.copytree(TOP / "home", output / "home-1", ignore=left_out)


if __name__ == "__main__":
    TOP.mkdir()
    try:
        main(Path(sys.argv[1]).absolute())
    finally:
        shutil.rmtree(TOP)
