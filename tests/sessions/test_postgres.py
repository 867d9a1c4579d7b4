"""What only a store on a server meets: restarts, lost replies, crowds and passwords."""

import asyncio
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from ferrule import Agent, ConfigError, StoreError, UserMessage
from ferrule.sessions import PostgresStore, open_store
from ferrule.testing import ScriptedModel, call
from tests.sessions.samples import ENTRIES, FIXTURE_ENTRIES, NOTES, write

real = pytest.mark.real_program


@pytest.fixture
def place(postgres_url):
    return postgres_url


def ask(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def texts(store, name):
    return [message.text for message in store.session(name).messages]


@pytest.fixture
def lossy(postgres_process, postgres_url):
    """A relay that hangs up in place of the reply to a write, for as many writes as `losses` has items."""
    losses = []

    def carry(source, target, doomed, *, is_reply):
        with suppress(OSError):
            while (data := source.recv(65536)) and not (is_reply and doomed):
                if b"SELECT ferrule_write" in data and losses:
                    doomed.append(losses.pop())
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with suppress(OSError):
            while client := listener.accept()[0]:
                server, doomed = socket.create_connection(("127.0.0.1", postgres_process.port)), []
                for ends, is_reply in (((client, server), False), ((server, client), True)):
                    threading.Thread(target=carry, args=(*ends, doomed), kwargs={"is_reply": is_reply}).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield postgres_url.replace(f":{postgres_process.port}/", f":{listener.getsockname()[1]}/"), losses
        listener.shutdown(socket.SHUT_RDWR)


@real
def test_version_1_opens_and_continues(store, place, postgres_process):
    dump = Path(__file__).with_name("version-1.sql")
    subprocess.run([postgres_process.programs / "psql", "-Xq", "-vON_ERROR_STOP=1", "-f", dump, place], check=True)

    assert store.read("all", 0) == ("0123456789ab", FIXTURE_ENTRIES, NOTES)
    write(store, "all", [UserMessage("more")], position=len(FIXTURE_ENTRIES))
    write(store, "new", [UserMessage("a")])
    assert [(one.name, one.messages) for one in store.sessions()] == [("new", 1), ("all", 8)]


@real
def test_reading_creates_nothing(store, place):
    assert (store.sessions(), store.search("a"), store.delete("a"), store.session("a").messages) == ([], [], False, ())
    assert ask(place, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []


@real
def test_a_newer_format_is_refused(store, open_store, place):
    write(store, "s", ENTRIES)
    ask(place, "UPDATE ferrule_format SET version = 3")

    for use in (open_store().sessions, lambda: write(open_store(), "t", ENTRIES)):
        with pytest.raises(StoreError, match="newer ferrule"):
            use()
    assert ask(place, "SELECT name FROM ferrule_sessions") == [("s",)]


@real
@pytest.mark.parametrize("harm", ["UPDATE ferrule_entries SET body = '{}'", "UPDATE ferrule_blobs SET data = ''"])
def test_damage_is_noticed_and_can_be_deleted(store, place, harm):
    write(store, "s", ENTRIES)
    ask(place, harm)

    with pytest.raises(StoreError, match="is damaged"):
        store.session("s")
    assert store.delete("s")
    for table in ("entries", "blobs", "leases"):
        assert ask(place, f"SELECT * FROM ferrule_{table}") == []


@real
def test_an_oversized_commit_is_refused(store, monkeypatch):
    monkeypatch.setattr("ferrule.sessions.postgres.lease.MAX_COMMIT_BYTES", 10**6)

    with pytest.raises(StoreError, match="1 MB at a time"):
        write(store, "s", [UserMessage("x" * 10**6)])
    assert store.sessions() == []


@real
def test_a_commit_whose_reply_is_lost_is_stored_once(lossy, store):
    url, losses = lossy
    with PostgresStore(url) as far:
        for position in range(2):
            losses += [1, 1]
            write(far, "s", [UserMessage(str(position))], position=position)

    assert (losses, texts(store, "s"), store.sessions()[0].messages) == ([], ["0", "1"], 2)


@real
async def test_a_commit_that_was_given_up_but_arrived_is_neither_doubled_nor_lost(lossy, store):
    url, losses = lossy
    with PostgresStore(url, patience=0) as far:
        async with far.session("s") as session:
            session.append(UserMessage("a"))
            session.state["passing"] = 1
            losses.append(1)
            with pytest.raises(StoreError, match="cannot be used"):
                await session.log.commit()
            assert texts(store, "s") == ["a"]
            session.append(UserMessage("b"))
            session.state.clear()

    assert (texts(store, "s"), store.session("s").state, store.sessions()[0].messages) == (["a", "b"], {}, 2)


@real
def test_a_lease_outlasts_a_crash_of_the_database(store, open_store, postgres_process):
    lease = store.lease("s")
    lease.write("id", 0, [UserMessage("before")], {}, durable=False)
    postgres_process.stop()
    (restart := threading.Timer(0.3, postgres_process.start)).start()
    try:
        lease.write("id", 1, [UserMessage("after")], {}, durable=False)
    finally:
        restart.join()

    assert texts(open_store(), "s") == ["before", "after"]
    with pytest.raises(StoreError, match="in use"):
        open_store().lease("s")


@real
def test_a_lease_that_ended_while_the_database_was_away_is_free(place, postgres_process):
    with PostgresStore(place, patience=0) as store:
        lease = store.lease("s")
        postgres_process.stop()
        try:
            lease.release()
        finally:
            postgres_process.start()
        write(store, "s", ENTRIES)
        assert store.read("s", 0).entries == ENTRIES


@real
async def test_500_runs_at_once_share_9_connections(store, place):
    everyone, counts = asyncio.Barrier(500), []

    async def meet() -> None:
        """Wait for the others."""
        if await everyone.wait() == 0:
            query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'ferrule' AND datname = "
            counts.extend(ask(place, f"{query} current_database()")[0])

    async def run(name):
        session = await asyncio.to_thread(store.session, name)
        await Agent(ScriptedModel([call("meet"), "Met."]), tools=[meet]).run("Go.", session=session)

    await asyncio.gather(*(run(f"s{number}") for number in range(500)))

    assert 2 <= counts[0] <= 9
    assert [(one.messages, one.finished) for one in store.sessions()] == [(4, True)] * 500


@real
def test_the_password_is_in_no_error_repr_or_session(place):
    role = place.rpartition("/")[2]
    ask(place, f"CREATE ROLE {role} LOGIN SUPERUSER PASSWORD 'p@ss/word-1'")
    url = place.replace("admin@", f"{role}:p%40ss%2Fword-1@")

    with PostgresStore(url) as store:
        write(store, "s", [UserMessage(f"{url} p@ss/word-1 p%40ss%2Fword-1")])
        assert texts(store, "s") == ["[hidden] [hidden] [hidden]"]
        assert "word-1" not in repr(store)
    with pytest.raises(StoreError, match="password authentication failed") as caught:
        PostgresStore(url.replace("word-1", "word-2")).sessions()
    assert "word-2" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        *(f"postgresql://ann:{password}@127.0.0.1:1/db" for password in ("a@hush", "a/hush", "hush%zz", "hush/a?b")),
        "mysql://ann:hush@127.0.0.1:1/db",
        "host=127.0.0.1 port=1 password=hush",
    ],
)
def test_a_url_that_cannot_be_read_is_not_quoted(url):
    with pytest.raises(ConfigError, match="postgresql://user") as caught:
        open_store(url)
    assert "hush" not in str(caught.value)


def test_a_missing_driver_names_the_extra():
    code = "import sys, ferrule.sessions as s; sys.modules['psycopg'] = None; s.open_store('postgres://127.0.0.1:1/db')"
    assert "ferrule[postgres]" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
