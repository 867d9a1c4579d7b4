"""The file itself: its format, its privacy, and what happens when it is not as it should be."""

import os
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ferrule import Agent, ConfigError, File, StoreError, ToolResult, Usage, UserMessage
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel
from tests.sessions.samples import ENTRIES, FIXTURE_ENTRIES, NOTES, write

VERSION_1 = Path(__file__).with_name("version-1.db")


@pytest.fixture
def path(tmp_path):
    return shutil.copyfile(VERSION_1, tmp_path / "sessions.db")


def sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


async def test_a_store_of_version_1_opens_whole_and_can_be_continued(path):
    with SqliteStore(path) as store:
        assert store.read("every kind", 0) == ("0123456789ab", FIXTURE_ENTRIES, NOTES)
        interrupted, info = store.sessions()
        assert (info.title, info.model, info.messages) == ("What is in 这张图?", "ollama:n", 7)
        assert (info.usage, info.finished, interrupted.finished) == (Usage(37, 12, 2, 3), True, False)
        assert store.session("every kind").state == {"basket": ["tea", 2]}

        run = await Agent(ScriptedModel("Sorry.")).resume(store.session("interrupted"))

        assert ["outcome is unknown" in result.text for result in run.tool_results] == [True, True]
        assert store.session("interrupted").messages == run.messages


def test_reading_creates_nothing(tmp_path):
    store = SqliteStore(tmp_path / "new" / "sessions.db")

    assert (store.sessions(), store.search("a"), store.session("a").messages, store.delete("a")) == ([], [], (), False)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name == "nt", reason="modes are POSIX")
def test_files_and_new_folders_are_private(tmp_path):
    with SqliteStore(tmp_path / "a" / "b" / "what? #1 %20.db") as store:
        write(store, "s", ENTRIES)

        modes = {path.name.removeprefix("what? #1 %20"): path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")}

    assert modes == {"a": 0o700, "b": 0o700, ".db": 0o600, ".db-wal": 0o600, ".db-shm": 0o600, ".db-lock": 0o600}


def test_a_deleted_session_leaves_no_trace_in_any_file(tmp_path):
    chance = random.Random(1)
    with SqliteStore(tmp_path / "sessions.db") as store:
        for position in range(0, 200, 2):
            for name in ("before", "private", "after"):
                text = f"{name} " * chance.choice([1, 5, 20, 60, 900])
                entries = [
                    UserMessage(text, (File(text.encode()),)),
                    ToolResult("a", "t", True, "", full_text=text * 2),
                ]
                write(store, name, entries, {"n": f'"{text}"'}, position=position)

        store.delete("private")

        everything = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert (everything.count(b"private"), b"before" in everything) == (0, True)


def foreign(path):
    path.unlink()
    sql(path, "CREATE TABLE sessions (cookie); INSERT INTO sessions VALUES (1)")


def foreign_with_a_log(path):
    path.unlink()
    with closing(sqlite3.connect(path.with_name("live"))) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x)")
        for end in ("", "-wal"):
            shutil.copyfile(path.with_name(f"live{end}"), f"{path}{end}")


def changed(old, new):
    return lambda path: path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda path: sql(path, "PRAGMA user_version = 3"), "Upgrade ferrule"),
        (foreign, "another program's"),
        (foreign_with_a_log, "another program's"),
        (lambda path: path.write_text("My notes\n" * 100), "damaged.*backup"),
        (lambda path: os.truncate(path, 10_000), "damaged.*backup"),
        (lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"x")), "damaged.*backup"),
        (changed(b"A cat", b"A dog"), "damaged.*backup"),
        (changed(b"row 1234", b"row 4321"), "damaged.*backup"),
        (changed(b'["tea"', b'["tee"'), "damaged.*backup"),
        (lambda path: sql(path, "DELETE FROM entries WHERE position = 3"), "damaged.*backup"),
        (lambda path: sql(path, "DROP TABLE blobs"), "damaged.*backup"),
    ],
)
def test_a_bad_store_is_explained_and_left_as_it_was(path, spoil, advice):
    spoil(path)
    before = {file: file.read_bytes() for file in path.parent.iterdir()}

    with SqliteStore(path) as store, pytest.raises(StoreError, match=advice) as caught:
        store.session("every kind")

    assert str(path) in str(caught.value)
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize("spoil", [foreign, foreign_with_a_log, lambda path: sql(path, "PRAGMA user_version = 3")])
async def test_a_new_session_is_not_written_into_a_file_that_is_not_ours(path, spoil):
    spoil(path)
    before, model = path.read_bytes(), ScriptedModel("Hello.")

    with SqliteStore(path) as store, pytest.raises(StoreError):
        await Agent(model).run("Hi.", session=store.session())

    assert (path.read_bytes(), model.requests) == (before, [])


def test_a_path_that_cannot_be_a_store_is_explained(path):
    for wrong in (path.parent, path / "below a file"):
        with pytest.raises(StoreError, match="FERRULE_HOME"):
            write(SqliteStore(wrong), "s", ENTRIES)
    with pytest.raises(ConfigError, match=r"Session\(\)"):
        SqliteStore(":memory:")


def test_one_damaged_session_leaves_the_others_usable(path, caplog):
    sql(path, "UPDATE entries SET checksum = 1 WHERE session = (SELECT key FROM sessions WHERE name = 'interrupted')")

    with SqliteStore(path) as store:
        assert [hit.session.name for hit in store.search("cat")] == ["every kind"] and "interrupted" in caplog.text
        with pytest.raises(StoreError, match="delete that session"):
            store.session("interrupted")
        assert store.delete("interrupted")
