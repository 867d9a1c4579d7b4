"""A write never replaces a change that the model has not seen."""

import os
import sys

import pytest

from ferrule import Agent, Session
from ferrule.builtins import versions
from ferrule.cli.attachments import attachment
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.helpers import save

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and bash")

READ = call("read_file", path="doc.md")
WRITE = call("write_file", path="doc.md", content="New.\n")
EDIT = call("edit_file", path="doc.md", old_text="one", new_text="One")
MINE = "one\nmine\n"


@pytest.fixture
def doc(tmp_path):
    save(tmp_path / "doc.md", "one\ntwo!\n")
    return tmp_path / "doc.md"


@pytest.fixture
def session():
    return Session()


@pytest.fixture
def turn(tmp_path, session):
    async def turn(*steps, session=session, **options):
        model = ScriptedModel([*steps, "Done."])
        async with Agent(model, tools=["file_manager", "shell"], workspace=tmp_path, mode="full", **options) as agent:
            return (await agent.run("Go.", session=session)).tool_results[-1]

    return turn


@pytest.mark.parametrize(
    "look",
    [
        READ,
        WRITE,
        EDIT,
        call("read_file", path="./doc.md", offset=2),
        pytest.param(call("shell", command="cat 'doc.md' | head"), marks=posix),
    ],
)
async def test_a_change_is_kept_until_the_model_has_read_it(turn, doc, look):
    await turn(look)
    before = doc.stat()
    save(doc, MINE)
    os.utime(doc, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert "doc.md has changed since you last saw it" in (await turn(WRITE, WRITE)).text
    assert doc.read_text() == MINE
    assert (await turn(READ, WRITE)).ok


@pytest.mark.parametrize(
    "steps",
    [
        [[READ, WRITE]],
        [[READ, READ, WRITE]],
        [call("read_file", path="doc.md", limit=1), WRITE],
        [EDIT, WRITE],
        [call("edit_file", path="doc.md", old_text="ne", new_text="", replace_all=True)],
        pytest.param([call("shell", command="echo more >> doc.md"), WRITE], marks=posix),
    ],
)
async def test_only_a_real_look_at_the_change_lets_a_write_through(turn, doc, steps):
    await turn(READ)
    save(doc, MINE)

    assert not (await turn(*steps)).ok
    assert "mine" in doc.read_text()


async def test_an_exact_edit_goes_in_beside_the_users_change(turn, doc):
    await turn(READ)
    save(doc, MINE)

    assert (await turn(EDIT)).text == "Edited doc.md in 1 place. It has other changes that you have not read."
    assert doc.read_text() == "One\nmine\n"


@pytest.mark.parametrize(
    "steps",
    [
        [WRITE, WRITE],
        [[READ, EDIT, WRITE]],
        pytest.param([READ, call("shell", command="echo more >>doc.md; false"), WRITE], marks=posix),
        pytest.param([READ, call("shell", command="rm *.md"), WRITE], marks=posix),
        pytest.param([READ, call("shell", command="touch *.md"), WRITE], marks=posix),
    ],
)
async def test_the_models_own_work_needs_no_second_read(turn, doc, steps):
    assert (await turn(*steps)).ok


@posix
async def test_a_change_during_a_long_command_may_be_the_users(turn, doc, monkeypatch):
    monkeypatch.setattr(versions, "_SHORT_SECONDS", 0)

    assert not (await turn(call("shell", command="echo more >> doc.md"), WRITE)).ok


async def test_a_file_that_was_missing_and_is_now_there_is_kept(turn, tmp_path):
    await turn(READ)
    save(tmp_path / "doc.md", MINE)

    assert not (await turn(WRITE)).ok


async def test_a_save_while_the_question_is_open_is_kept(turn, doc):
    assert not (await turn(WRITE, ask=["write_file"], approve=lambda _: doc.write_text(MINE) > 0)).ok
    assert doc.read_text() == MINE


@posix
async def test_an_attachment_counts_as_seen_under_any_name(turn, doc, session):
    (link := doc.with_name("link.md")).symlink_to(doc)
    attachment(link, session)
    save(doc, MINE)

    assert not (await turn(WRITE)).ok


async def test_a_stored_session_remembers_and_another_does_not(turn, doc):
    with SqliteStore() as store:
        await turn(READ, session=store.session("one"))
    save(doc, MINE)

    with SqliteStore() as store:
        assert not (await turn(WRITE, session=store.session("one"))).ok
        assert (await turn(WRITE, session=store.session("other"))).ok
