import subprocess
import sys

import pytest

from ferrule import Agent
from ferrule.builtins import Surroundings
from ferrule.builtins.memory import Memory
from ferrule.support.home import home
from ferrule.testing import ScriptedModel, call
from tests.helpers import save


async def use(name, agent="helper", mode="auto", **arguments):
    model = ScriptedModel([call(name, **arguments), "ok"])
    done = await Agent(model, tools=[Memory(Surroundings())], name=agent, mode=mode).run("Go.")
    return done.tool_results[0].text


async def test_a_note_is_a_plain_file_that_can_be_found_replaced_and_forgotten():
    assert await use("search_memory", query="tea") == "No notes are saved."
    assert await use("save_memory", title="Best drink", content="Coffee.") == 'Saved the note "Best drink".'
    assert "Replaced" in await use("memory__save", title="best  DRINK", text="Tea.")
    assert (home() / "memory/helper/best-drink.md").read_text() == "# best DRINK\n\nTea.\n"
    assert await use("search_memory", query="tea", mode="read_only") == "# best DRINK\nTea."
    assert "did not run" in await use("forget_memory", title="best drink", mode="read_only")
    assert "- best DRINK" in await use("forget_memory", title="drink")
    assert "Forgot" in await use("forget_memory", title="Best drink")
    assert await use("search_memory") == "No notes are saved."


async def test_search_ranks_english_and_chinese():
    notes = {
        "Release": "We deploy on Fridays.",
        "Lunch": "On Fridays it is fish.",
        "宠物": "猫的名字是咪咪",
        "存储": "数据库用PostgreSQL",
    }
    for title, content in notes.items():
        await use("save_memory", title=title, content=content)

    for query, title in {
        'deploying "friday" OR*(': "Release",
        "我的猫叫什么": "宠物",
        "哪个数据库": "存储",
        "postgresql": "存储",
    }.items():
        assert (await use("search_memory", query=query)).startswith(f"# {title}\n")
    assert (await use("search_memory", query="is it raining")).startswith("No note matches. Saved notes:")


async def test_names_and_titles_are_text_and_agents_do_not_share_notes():
    names = ["../../up", "/abs", "..", "a/b", "a-b", "A-B", "con", "长" * 150]
    for name in names:
        await use("save_memory", agent=name, title=name, content="word")

    for name in names:
        assert await use("search_memory", agent=name, query="word") == f"# {name}\nword"
    assert [path.parent.parent for path in home().parent.rglob("*.md")] == [home() / "memory"] * len(names)


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes")
async def test_notes_are_private_and_hold_no_keys(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tangerine-42")
    said = await use("save_memory", title="tangerine-42", content=f"Use tangerine-42 or sk-{'a1' * 15}.")
    [note] = home().rglob("*.md")

    assert "left out" in said
    assert note.read_text() == "# [hidden]\n\nUse [hidden] or [hidden].\n"
    assert "tangerine" not in note.name
    assert not any(path.stat().st_mode & 0o077 for path in home().rglob("*"))


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf# Drink\r\n\r\nTea.\r\n",
        "# Drink\nTea.".encode("utf-16"),
        b"\n\n#  Drink \n\n\nTea.\n\n",
        b"---\ntags: [a]\n---\n\n# Drink\nTea.",
        b"Tea.",
    ],
)
async def test_a_note_written_by_hand_is_read_and_a_broken_one_is_named(data):
    save(file := home() / "memory/helper/Drink.MD", "").write_bytes(data)
    assert await use("search_memory", query="tea") == "# Drink\nTea."

    file.with_name("old.md").write_bytes(b"caf\0")
    assert "old.md is a binary file" in await use("search_memory", query="tea")


async def test_a_note_that_the_user_retitled_is_not_overwritten():
    file = save(home() / "memory/helper/drink.md", "# Food\nRice.")
    await use("save_memory", title="drink", content="Tea.")

    assert file.read_text() == "# Food\nRice."
    assert await use("search_memory", query="tea") == "# drink\nTea."


async def test_notes_of_a_newer_ferrule_are_left_alone():
    save(home() / "memory/helper/.version", "2\n")

    assert "Upgrade ferrule" in await use("save_memory", title="a", content="b")
    assert "Upgrade ferrule" in await use("search_memory")
    assert not list(home().rglob("*.md"))


def test_two_processes_lose_no_note():
    code = """
import sys
from ferrule.builtins.memory import save_memory
from ferrule.tools import Context
input()
for n in range(20):
    save_memory(Context(), f"{sys.argv[1]} {n}", "own")
    save_memory(Context(), "shared", sys.argv[1] * 4000)
"""
    writers = [subprocess.Popen([sys.executable, "-c", code, name], stdin=subprocess.PIPE) for name in "ab"]
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()

    assert [writer.wait(60) for writer in writers] == [0, 0]
    assert len(list(home().rglob("*.md"))) == 41
    assert (home() / "memory/agent/shared.md").read_text().split()[-1] in ("a" * 4000, "b" * 4000)
