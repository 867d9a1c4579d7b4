import errno
import os
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing

import pytest

from ferrule import Agent, ConfigError, Session, StoreError
from ferrule.support.home import home
from ferrule.testing import ScriptedModel, call
from ferrule.undo import restoring
from ferrule.undo.store import file_for, opened
from tests.helpers import save
from tests.undo.conftest import tree


def write(path, content):
    return call("write_file", path=path, content=content)


async def test_a_turn_lists_and_shows_what_it_did(work):
    for name in ("edited", "gone", "old", "script"):
        save(work / name, f"{name}\n")

    await work.turn("echo more >> edited; rm gone; mkdir -p new/deep empty; mv old new/deep/; chmod 700 script")

    assert work.listed() == [
        ["changed edited", "added empty/", "deleted gone", "moved old -> new/deep/old", "changed script"]
    ]
    texts = {file.name: text for file, text in work.history.diff()[1]}
    assert texts["edited"] == "--- edited\n+++ edited\n@@ -1,1 +1,2 @@\n edited\n+more\n"
    assert texts["script"] == "Its mode went from 644 to 700.\n"


async def test_python_is_covered(work):
    save(work / "data.csv", "1,2\n")
    before = tree(work.folder)

    await work.turn(call("run_python_code", code="import os; os.remove('data.csv'); open('out', 'w').write('x')"))

    assert work.listed() == [["deleted data.csv", "added out"]]
    work.history.restore()
    assert tree(work.folder) == before


async def test_a_run_that_writes_nothing_makes_no_store_and_one_that_changes_nothing_makes_no_turn(work):
    save(work / "a", "1")

    await work.turn(call("read_file", path="a"))
    assert not (home() / "undo").exists()

    await work.turn("cat a; touch a; echo 2 > b; rm b", write("a", "1"))
    assert work.listed() == []
    with pytest.raises(ConfigError, match="nothing to undo"):
        work.history.restore()


async def test_a_file_tool_copies_only_its_own_file(work):
    save(work / "other", "not wanted")

    await work.turn(write("a", "1"))

    with opened(work.folder) as store:
        assert store.database.execute("SELECT count(*) FROM contents").fetchone() == (1,)


async def test_later_work_is_left_until_forced_and_then_kept_for_redo(work):
    save(work / "earlier", "0")
    await work.turn(write("earlier", "1"))
    save(work / "a", "first")
    await work.turn(write("a", "model's"), write("b", "model's"))
    save(work / "a", "user's")

    outcome = work.history.restore()
    assert (outcome.left, (work / "a").read_text(), (work / "b").exists()) == (
        {"a": "it was changed since"},
        "user's",
        False,
    )

    assert work.history.restore(force=True).left == {}
    assert ((work / "a").read_text(), (work / "earlier").read_text()) == ("first", "1")

    work.history.restore(redo=True)
    assert ((work / "a").read_text(), (work / "b").read_text()) == ("user's", "model's")


async def test_a_new_folder_stays_for_the_files_that_the_user_put_in_it(work):
    await work.turn(write("new/model.txt", "x"))
    save(work / "new/user.txt", "y")

    work.history.restore(force=True)

    assert set(tree(work.folder)) == {"new", "new/user.txt"}


async def test_what_the_user_changes_between_two_calls_is_not_the_turns(work):
    def user_edits():
        """Stands for the user's editor."""
        save(work / "theirs", "user's")
        save(work / "shared", "user's")

    save(work / "shared", "original")
    steps = "echo 1 > shared", call("user_edits"), "echo 2 > shared; echo 2 > mine"
    await work.turn(*steps, tools=["shell", user_edits])
    work.history.restore()

    assert {name: content for name, (_, content) in tree(work.folder).items()} == dict.fromkeys(
        ("theirs", "shared"), b"user's"
    )
    assert list(work.history.restore().left) == ["shared"]
    work.history.restore(force=True)
    assert (work / "shared").read_text() == "original"


async def test_an_undo_that_could_not_write_is_finished_by_the_next(work, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    save(work / "data", "only copy")
    await work.turn(write("first", "1"))
    await work.turn("rm data")

    with monkeypatch.context() as patch:
        patch.setattr(restoring.os, "replace", full)
        assert work.history.restore().left == {"data": "no space left on device"}

    assert work.history.restore().left == {}
    assert set(tree(work.folder)) == {"first", "data"}


async def test_a_folder_that_is_no_cache_any_more_is_covered(work):
    save(work / "folder/CACHEDIR.TAG", "")
    save(work / "folder/old", "kept")
    await work.turn("rm folder/CACHEDIR.TAG")
    save(work / "folder/notes", "precious")

    await work.turn("rm folder/notes")

    assert work.listed() == [["deleted folder/notes"]]


async def test_a_change_that_keeps_the_size_and_the_time_is_seen(work):
    save(work / "a", "one")
    time.sleep(0.06)

    await work.turn("cp -p a /tmp/ferrule-$$; printf two > a; touch -r /tmp/ferrule-$$ a; rm /tmp/ferrule-$$")

    assert work.listed() == [["changed a"]]


async def test_nothing_is_restored_through_a_link(work, tmp_path):
    save(work / "folder/file", "mine")
    await work.turn("rm folder/file")
    (work / "folder").rmdir()
    (tmp_path / "outside").mkdir()
    (work / "folder").symlink_to(tmp_path / "outside")

    outcome = work.history.restore(force=True)

    assert (list(outcome.left), tree(tmp_path / "outside")) == (["folder/file"], {})


async def test_keys_are_never_stored_and_are_moved_back(work):
    for name in ("app/.env", "app/.env~", "app/id_rsa", ".mcp.json"):
        save(work / name, "SECRET-VALUE")
    before = tree(work.folder)

    await work.turn("mv app moved; mv moved/id_rsa plain.txt", "true")

    with opened(work.folder) as store:
        assert store.database.execute("SELECT count(*) FROM contents").fetchone() == (0,)
    assert work.history.restore().left == {}
    assert tree(work.folder) == before


async def test_an_approved_write_to_a_key_file_is_named_as_not_undone(work):
    save(work / ".env", "A=1")

    await work.turn(write(".env", "A=2"))

    assert work.history.restore(force=True).left == {".env": "undo keeps no copy of a key file"}
    assert (work / ".env").read_text() == "A=2"


async def test_what_can_be_rebuilt_is_left_out_but_a_folder_cannot_be_passed_off_as_such(work):
    for name in ("node_modules/a.js", ".venv/pyvenv.cfg", "env/pyvenv.cfg", "env/mine.py", "data/only"):
        save(work / name, "x")

    await work.turn("rm node_modules/a.js env/mine.py; touch .venv/odd data/CACHEDIR.TAG", "rm data/only")

    assert work.listed() == [["added data/CACHEDIR.TAG", "deleted data/only", "deleted env/mine.py"]]


async def test_the_model_is_told_once_of_an_undo_and_of_a_redo(work):
    async def told():
        agent = work.agent()
        await agent.run("And now?", session=session)
        return [one.text for one in agent.model.requests[0].messages if getattr(one, "automatic", False)]

    session = Session()
    await work.turn(write("a", "1"), session=session)
    assert await told() == []

    work.history.restore()
    [note] = await told()
    assert "undone" in note and "added a" in note
    assert await told() == [note]

    work.history.restore(redo=True)
    assert "restored" in (await told())[1]


async def test_the_model_hears_also_of_a_file_that_is_forced_later(work):
    await work.turn(write("a", "1"), write("b", "1"), session=(session := Session()))
    save(work / "b", "user's")

    for force in (False, True):
        work.history.restore(force=force)
        await work.turn(session=session)

    notes = [one.text for one in session.messages if getattr(one, "automatic", False)]
    assert ["added b" in note for note in notes] == [False, True]


async def test_a_team_works_in_its_leads_turn(work):
    member = Agent(ScriptedModel([write("b", "2"), "Done."]), name="writer", tools=["write_file"])

    await work.turn(write("a", "1"), call("call_agent", agent_name="writer", instruction="Write."), team=[member])

    assert work.listed() == [["added a", "added b"]]


@pytest.mark.parametrize("steps_done", range(1, 9))
async def test_an_undo_that_is_cut_off_is_finished_by_the_next(work, monkeypatch, steps_done):
    class Killed(BaseException):
        pass

    def dying(function):
        def counted(*arguments):
            function(*arguments)
            if len(done := steps.append(1) or steps) == steps_done:
                raise Killed(done)

        return counted

    for name in ("a", "b", "folder/c", "file"):
        save(work / name, name)
    before = tree(work.folder)
    await work.turn("echo 1 > a; rm -r b folder file; touch folder new; mkdir file; touch file/inner")
    save(work / "a", "user's")
    after, steps = tree(work.folder), []

    with monkeypatch.context() as patch, pytest.raises(Killed):
        for name in ("replace", "unlink", "rmdir", "mkdir"):
            patch.setattr(restoring.os, name, dying(getattr(os, name)))
        work.history.restore(force=True)

    assert work.history.restore().left == {}
    assert tree(work.folder) == before
    work.history.restore(redo=True)
    assert tree(work.folder) == after


def test_a_kill_during_a_command_loses_neither_the_files_nor_later_work(work):
    save(work / "only", "copy")
    code = (
        "from ferrule import Agent; from ferrule.testing import *; import os\n"
        "command = f'rm only; echo model > made; kill -9 {os.getpid()}'\n"
        "Agent(ScriptedModel([call('shell', command=command)]), tools=['shell'], mode='full').run_sync('Go.')"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=work.folder, capture_output=True).returncode == -9
    time.sleep(1)
    save(work / "later", "user's")

    work.history.restore()

    assert {name: content for name, (_, content) in tree(work.folder).items()} == {"only": b"copy", "later": b"user's"}


async def test_the_store_is_private_bounded_and_holds_each_content_once(work, monkeypatch):
    monkeypatch.setattr("ferrule.undo.store.MAX_TURNS", 3)

    for number in range(6):
        await work.turn(write("a", f"version {number}"), write("b", f"version {number}"))

    file = file_for(work.folder)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    assert len(work.listed()) == 3
    with opened(work.folder) as store:
        assert store.database.execute("SELECT count(*) FROM contents").fetchone() == (4,)


async def test_the_store_of_a_workspace_that_is_long_unused_is_removed(work, tmp_path):
    for name in ("old", "recent"):
        with opened(tmp_path / name):
            pass
    os.utime(file_for(tmp_path / "old"), (0, time.time() - 31 * 86400))

    await work.turn(write("a", "1"))

    assert [file_for(tmp_path / name).exists() for name in ("old", "recent")] == [False, True]


async def test_a_newer_or_damaged_store_is_named(work):
    await work.turn(write("a", "1"))
    with closing(sqlite3.connect(file_for(work.folder))) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(StoreError, match="Upgrade ferrule"):
        work.history.restore()

    file_for(work.folder).write_bytes(b"no database" * 100)
    with pytest.raises(StoreError, match="Delete its folder"):
        work.history.restore()
