"""A store of format 1 takes owners."""

import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from ferrule.sessions import open_store
from tests.sessions.samples import ENTRIES, write

FIRST_WRITE = """
import asyncio, sys
from ferrule import UserMessage
from ferrule.sessions import open_store

async def main():
    with open_store(sys.argv[1]) as store:
        print(flush=True)
        sys.stdin.read()
        async with store.session("waiting", owner=sys.argv[2]) as session:
            session.append(UserMessage(sys.argv[2]))

asyncio.run(main())
"""


def version_of(place):
    if isinstance(place, Path):
        with closing(sqlite3.connect(place)) as connection:
            return connection.execute("PRAGMA user_version").fetchall()
    with open_store(place) as store, store.connection() as connection:
        return connection.execute("SELECT version FROM ferrule_format").fetchall()


def everything_in(place):
    with open_store(place) as store:
        return [(one, store.session(one.name).to_json()) for one in store.sessions()]


def test_several_processes_bring_the_first_owners_at_once(store):
    with open_store(store) as opened:
        write(opened, "without an owner", ENTRIES)
    before, owners = everything_in(store), ["ada", "bob", "eve"]
    assert version_of(store) == [(1,)]

    with ExitStack() as stack:
        commands = [[sys.executable, "-c", FIRST_WRITE, store, owner] for owner in owners]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        writers = [stack.enter_context(subprocess.Popen(command, **pipes)) for command in commands]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            writer.stdin.close()

    assert ([writer.returncode for writer in writers], version_of(store)) == ([0, 0, 0], [(2,)])
    assert everything_in(store) == before
    with open_store(store) as opened:
        assert [one.title for owner in opened.owners() for one in opened.sessions(owner=owner)] == owners
