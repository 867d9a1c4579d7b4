"""A home that format 1's release wrote: settings, trust, a tool file, memory and a knowledge base."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.helpers import calls, ferrule, save, says
from tests.released.support import HERE, RECORDED_IN, history_in, instructions_in, output_of, settings_in, tools_in


@pytest.fixture(autouse=True)
def office(home, server, tmp_path, monkeypatch):
    def moved(path):
        return path.read_text(encoding="utf-8").replace(RECORDED_IN, str(Path.cwd().parent))

    monkeypatch.chdir(shutil.copytree(HERE / "office", tmp_path / "office"))
    monkeypatch.setenv("SHOP_URL", server.root)
    shutil.copytree(HERE / "home-1", home, dirs_exist_ok=True)
    save(home / "trusted.json", moved(home / "trusted.json"))
    (home / "knowledge").mkdir()
    with closing(sqlite3.connect(home / "knowledge/handbook.db")) as connection:
        connection.executescript(moved(HERE / "knowledge-1.sql"))
    return Path.cwd()


def test_the_settings_of_the_home_and_of_a_trusted_project_hold(server):
    server.replies += [calls("greet", text="hi", times=2), calls("calculate", text="6 * 7")]

    output_of("run", "Go.", "-t", "desk", "--ask-later", status=3)

    sent = server.bodies[-1]
    assert server.requests[-1]["path"] == "/corner/v1/chat/completions"
    assert settings_in(sent) == {"model": "till", "temperature": 0.75, "max_tokens": 128, "stop": ["END"]}
    assert (instructions_in(sent), history_in(sent)[-1]) == ("You work in the office.", "hi hi")
    assert tools_in(sent) == ["save_memory", "search_memory", "calculate", "greet"]
    assert "a bill is split" in sent["tools"][2]["function"]["description"]


def test_the_trust_list_is_added_to(home, office):
    (other := office.parent / "other").mkdir()

    assert ferrule("trust", other).returncode == 0

    assert json.loads((home / "trusted.json").read_text()) == {"version": 1, "workspaces": [str(office), str(other)]}


@pytest.mark.parametrize(
    ("flags", "title", "content"),
    [(["-t", "memory"], "Ada's 茶", "Green, no sugar."), (["-a", "porter.md"], "door", "Blue.")],
)
def test_each_agent_finds_and_replaces_its_own_note(server, flags, title, content):
    server.replies += [calls("search_memory", query="green blue"), calls("save_memory", title=title, content="Red.")]
    server.replies += [calls("search_memory", query="green blue red"), says("Done.")]

    output_of("run", "Go.", *flags)

    results = history_in(server.bodies[-1])[2::2]
    assert results == [f"# {title}\n{content}", f'Replaced the note "{title}".', f"# {title}\nRed."]


def test_a_knowledge_base_is_searched_by_a_model_and_brought_up_to_date(server, office):
    server.replies += [calls("search_local_knowledgebase", database="handbook", query="carried days"), says("Five.")]
    output_of("run", "How many?", "-t", "knowledge")
    save(office / "handbook/pay.md", "# Pay\n\nWages are paid on Friday.\n")
    (office / "handbook/travel.md").unlink()

    updated = output_of("kb", "add", "handbook")

    assert "Rules for staff" in json.dumps(server.bodies[0])
    found = history_in(server.bodies[-1])[-1]
    assert "leave.md, Leave > Carrying over\nUp to five unused days move to the next year." in found
    assert updated == "handbook: 1 added, 1 removed, 1 unchanged."
    hits = json.loads(output_of("kb", "search", "handbook", "paid", "--json"))
    assert [hit["text"] for hit in hits] == ["Wages are paid on Friday."]
