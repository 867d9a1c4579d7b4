"""What undo cannot cover is not changed unasked."""

import random
import sqlite3

import pytest

from ferrule.support.home import home
from ferrule.testing import call
from tests.helpers import save
from tests.undo.conftest import tree


@pytest.fixture
def small_files(monkeypatch):
    for module in ("reading", "recording"):
        monkeypatch.setattr(f"ferrule.undo.{module}.MAX_FILE_BYTES", 10)


@pytest.mark.parametrize("answer", [False, True])
async def test_a_file_tool_asks_before_it_replaces_a_large_file(work, small_files, answer):
    save(work / "large", "x" * 11)

    await work.turn(call("write_file", path="large", content="y"), mode="auto", answer=answer)

    assert "undo could not bring it back" in work.asked[0]
    assert (work / "large").read_text() == ("y" if answer else "x" * 11)


async def test_a_write_asks_when_the_store_cannot_be_written(work):
    save(home() / "undo", "a file where the folder belongs")
    save(work / "a", "only copy")
    write = call("write_file", path="a", content="new")

    results = await work.turn(write, mode="auto")

    assert [result.ok for result in results] == [False] and (work / "a").read_text() == "only copy"
    assert "undo could not take it back" in work.asked[-1]
    await work.turn(write, mode="auto", answer=True)
    assert (work / "a").read_text() == "new"


async def test_a_write_that_finds_the_disk_full_changes_nothing_and_the_next_asks(work, monkeypatch):
    def connect(*arguments, **options):
        database = real_connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 40")  # SQLite then fails as on a full disk
        return database

    real_connect, text = sqlite3.connect, random.Random(1).randbytes(300_000).hex()
    monkeypatch.setattr(sqlite3, "connect", connect)
    save(work / "a", text)
    write = call("write_file", path="a", content="new")

    first, second = await work.turn(write, write, mode="auto")

    assert "Call again to ask" in first.text and not second.ok and (work / "a").read_text() == text
    assert ["disk is full" in reason for reason in work.asked] == [True]


@pytest.mark.real_program
@pytest.mark.parametrize("limit", ["reading.MAX_FILE_BYTES", "snapshot.MAX_BYTES"])
async def test_large_files_are_read_only_in_the_sandbox(confined, monkeypatch, limit):
    monkeypatch.setattr(f"ferrule.undo.{limit}", 10)
    save(confined / "data/large", "x" * 11)
    save(confined / "data/small", "y")
    before = tree(confined.folder)

    [result] = await confined.turn("wc -c data/large; echo > data/large; mv data other; rm -rf data")

    assert "11 data/large" in result.text and not confined.asked
    assert "undo can keep no copy" in result.text and confined.listed() == [["deleted data/small"]]
    confined.history.restore()
    assert tree(confined.folder) == before


@pytest.mark.real_program
async def test_a_turn_may_remove_the_large_file_that_it_made(confined, small_files):
    made, removed = await confined.turn("seq 100 > large", "rm large")

    assert made.ok and removed.ok and confined.listed() == []


@pytest.mark.real_program
@pytest.mark.parametrize("limits", [{"MAX_NAMES": 2}, {"MAX_BYTES": 1, "MAX_UNCOVERED": 1}], ids=str)
async def test_a_command_asks_in_a_workspace_that_is_too_large(confined, monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(f"ferrule.undo.snapshot.{name}", value)
    for name in "abc":
        save(confined / name, name)

    [result] = await confined.turn("rm a")
    assert not result.ok and "more than undo covers" in confined.asked[0] and (confined / "a").exists()

    [result] = await confined.turn("rm a", answer=True)
    assert result.ok


@pytest.mark.real_program
async def test_a_file_that_was_moved_to_the_sandboxs_tmp_comes_back(confined):
    save(confined / "only", "copy")

    await confined.turn("mv only /tmp/", call("run_python_code", code="1"))

    assert confined.listed() == [["deleted only"]]
    confined.history.restore()
    assert (confined / "only").read_text() == "copy"


async def test_a_background_commands_work_is_the_turns_only_while_a_call_waits_for_it(work):
    def user_edits():
        """Stands for the user's editor."""
        save(work / "theirs", "user's")

    save(work / "a", "first")
    start = call(
        "shell", command="echo model > a; until [ -e go ]; do sleep .05; done; sleep .3; touch b", background=True
    )
    steps = start, call("user_edits"), call("write_file", path="go", content=""), call("shell_job", job=1, wait=20)

    await work.turn(*steps, tools=["shell", "write_file", user_edits])

    assert set(work.history.restore().left) - {"b"} == {"theirs"}  # on a slow machine, b may come between two calls
    assert set(tree(work.folder)) - {"b"} == {"a", "theirs"} and (work / "a").read_text() == "first"
