import pytest

from ferrule import Agent, ConfigError
from ferrule.builtins import Surroundings
from ferrule.builtins.knowledge import Knowledge, store
from ferrule.builtins.knowledge.indexing import add
from ferrule.ranking.loading import load_embedder
from ferrule.support.home import home
from ferrule.testing import ScriptedModel, call
from tests.builtins.knowledge.samples import found
from tests.helpers import save, unavailable

DOCUMENTS = {
    "cars.md": "# Garage\nThe automobile needs new tyres before winter.",
    "deploy.md": "# Releases\nWe deployed on Fridays until the foo-bar outage. IT was called.",
    "codes.txt": "Lunch is at noon. The canteen's till shows ZX4012 when it is out of paper.",
    "天气.txt": "今天北京的天气很好。",
    "宠物.txt": "我的猫叫咪咪，每天都很生气。",
}


@pytest.fixture
def folder(tmp_path):
    for name, text in DOCUMENTS.items():
        save(tmp_path / name, text)
    add("notes", [str(tmp_path)], "Odds and ends")
    return tmp_path


async def use(settings=None, **arguments):
    model = ScriptedModel([call("search_local_knowledgebase", **arguments), "ok"])
    done = await Agent(model, tools=[Knowledge(Surroundings(settings or {}))], mode="read_only").run("Go.")
    return done.tool_results[0].text


def test_words_are_found_in_english_and_chinese(folder):
    for query, name in {
        "When do we deploy?": "deploy.md",
        'foo-bar? AND "NEAR(': "deploy.md",
        "IT": "deploy.md",
        "garage": "cars.md",
        "car": "cars.md",
        "北京天气怎么样": "天气.txt",
        "猫": "宠物.txt",
    }.items():
        assert name in [file for file, _ in found(query, limit=2 if query == "IT" else 1)], query
    assert found("*") == found("zebra") == []


def test_an_identifier_beats_its_scattered_parts(folder):
    save(folder / "one.txt", "Rows, max.")
    save(folder / "two.txt", "Set max_rows to cut a long result.")
    add("notes", [])

    assert [name for name, _ in found("max_rows")] == ["two.txt", "one.txt"]


async def test_the_tool_cites_sources_and_tells_nothing_found_from_failure(folder):
    hit = f"[1] {folder / 'cars.md'}, Garage\nThe automobile needs new tyres before winter."

    assert await use(database="notes", query="tyre") == hit
    assert await use({"top_k": "1"}, database="notes", query="winter tyres lunch") == hit
    assert await use(database="notes", query="zebra") == "Nothing in notes matches. Try other words."
    assert 'Give one of "notes"' in await use(database="samples", query="tyre")
    (home() / "knowledge/notes.db").write_text("not a database")
    assert "is damaged" in await use(database="notes", query="tyre")


async def test_the_tool_changes_only_when_a_base_comes_or_goes(folder):
    toolset = Knowledge(Surroundings())
    [first] = await toolset.list_tools()
    assert first.description.endswith("\n- notes: Odds and ends")

    save(folder / "more.txt", "More.")
    add("notes", [], "Renamed")
    assert await toolset.list_tools() == (first,)

    add("手册", [str(folder)])
    [second] = await toolset.list_tools()
    assert second.description.endswith("\n- notes: Renamed\n- 手册")

    for name in store.names():
        store.delete(name)
    assert await toolset.list_tools() == ()
    assert "ferrule kb add" in toolset.unavailable[0].reason


@pytest.mark.real_model
def test_embeddings_may_come_and_go_after_indexing(folder, monkeypatch):
    def embedded():
        texts = []
        add("notes", [], progress=lambda items, stage: texts.extend(items * (stage == "Embedding")) or items)
        return len(texts)

    monkeypatch.setenv("FERRULE_EMBEDDINGS", "on")
    try:
        load_embedder()
    except ConfigError as error:
        unavailable(str(error))
    assert (found("vehicle wheels"), found("tyres")) == ([], [("cars.md", "Garage")])

    assert embedded() == len(DOCUMENTS)
    assert found("vehicle wheels")[0] == ("cars.md", "Garage")
    assert (found("ZX4012")[0][0], found("天气")[0][0]) == ("codes.txt", "天气.txt")
    (folder / "cars.md").rename(folder / "moved.md")
    assert embedded() == 0

    monkeypatch.setenv("FERRULE_EMBEDDINGS", "off")
    save(folder / "late.txt", "Vehicle wheels are stored in the shed.")
    assert embedded() == 0
    assert found("vehicle wheels") == [("late.txt", "line 1")]
    monkeypatch.setenv("FERRULE_EMBEDDINGS", "on")
    assert [name for name, _ in found("vehicle wheels")[:2]] == ["late.txt", "moved.md"]

    with store.writing("notes") as base:
        base.set_fact("embedder", "another model")
    assert found("vehicle wheels") == [("late.txt", "line 1")]
    assert embedded() == len(DOCUMENTS) + 1
