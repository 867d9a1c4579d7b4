import asyncio
import sys

import pytest

from ferrule import Agent, ConfigError, Limits, load_model
from ferrule.support.home import home
from ferrule.testing import ScriptedModel, call
from tests.helpers import events_of, save


def says(word, name="word"):
    return f'def {name}():\n    "Say it."\n    print("thinking")\n    return "{word}"\n'


async def test_a_file_that_fails_exits_or_hangs_costs_only_itself(tmp_path, caplog):
    save(tmp_path / "a_fails.py", "\n1 / 0")
    save(tmp_path / "b_exits.py", "raise SystemExit")
    save(tmp_path / "c_spins.py", "x = 1\nwhile x: pass")
    save(tmp_path / "d_waits.py", "import time\n\ntime.sleep(3)")
    save(tmp_path / "e_helper.py", "X = 1")
    for name in ("_private.py", "test_good.py", "conftest.py"):
        save(tmp_path / name, "1 / 0")
    save(tmp_path / "f_good.py", says("hi") + 'def odd(file: open):\n    "x"\n')

    tools = await Agent(tools=[tmp_path], limits=Limits(load_timeout=0.5)).list_tools()

    assert [tool.name for tool in tools] == ["word"]
    assert [message.partition(".py, ")[2][:22] for message in caplog.messages] == [
        "line 2: ZeroDivisionEr",
        "line 1: SystemExit\n   ",
        "line 2: still loading ",
        "line 3: still loading ",
        "line 5: Tool odd: file",
    ]


async def test_edits_are_picked_up_and_untouched_files_keep_their_state(tmp_path):
    save(tmp_path / "count.py", 'seen = []\ndef count():\n    "Count."\n    seen.append(1)\n    return len(seen)')
    save(tmp_path / "word.py", says("one"))
    agent = Agent(tools=[tmp_path])
    texts = []
    for source in (says("one"), says("two"), "def broken(", says("three"), None):
        save(tmp_path / "word.py", source) if source else (tmp_path / "word.py").unlink()
        await asyncio.sleep(0.1)
        texts += [(await agent.call_tool(name)).text[:8] for name in ("word", "count")]

    assert texts == ["one", "1", "two", "2", "There is", "3", "three", "4", "There is", "5"]


async def test_an_edited_neighbour_reloads_the_file_that_imports_it(tmp_path):
    save(tmp_path / "_words.py", "WORD = 'one'")
    agent = Agent(tools=[save(tmp_path / "say.py", 'from _words import WORD\ndef say():\n    "x"\n    return WORD')])
    save(tmp_path / "_words.py", "WORD = 'three'")

    assert (await agent.call_tool("say")).text == "three"


async def test_what_a_tool_prints_is_progress(tmp_path, capsys):
    agent = Agent(ScriptedModel([call("word"), "ok"]), tools=[save(tmp_path / "word.py", "print(1)\n" + says("hi"))])

    _, progress, result, *_ = await events_of(agent)

    assert (progress.text, result.text, capsys.readouterr().out) == ("thinking", "hi", "")


async def test_a_clash_is_reported_with_both_files(tmp_path, caplog):
    paths = [save(tmp_path / f"{name}.py", says(name)) for name in ("first", "second")]

    assert (await Agent(tools=paths).call_tool("word")).text == "first"
    assert all(str(path) in caplog.text for path in paths)


async def test_names_are_found_in_the_users_folders():
    save(home() / "tools/pair.py", says("a", "left") + says("b", "right"))
    save(home() / "tools/broken.py", "import absent_thing")

    assert (await Agent(tools=["right"]).call_tool("right")).text == "b"
    assert [len(await Agent(tools=[name]).list_tools()) for name in ("left", "pair")] == [1, 2]
    with pytest.raises(ConfigError, match="Did you mean right"):
        Agent(tools=["rigth"])
    with pytest.raises(ConfigError, match=r"pip install .*absent-thing"):
        Agent(tools=["broken"])


MODEL = """
from ferrule import Model
from ferrule.events import TextEvent
class Parrot(Model):
    def __init__(self, word="hello"):
        self.word = word
    async def stream(self, request):
        yield TextEvent(self.word)
"""


async def test_a_model_is_dropped_in_like_a_tool():
    save(home() / "models/parrot.py", MODEL)
    save(home() / "models/mute.py", MODEL.replace("stream", "other"))

    assert [(await Agent(name).run("Hi")).text for name in ("parrot", "parrot:bye")] == ["hello", "bye"]
    assert load_model("parrot:bye").name == "parrot:bye"
    with pytest.raises(ConfigError, match="lacks the method stream"):
        load_model("mute")


async def test_installed_packages_add_tools_toolsets_and_models(tmp_path, monkeypatch):
    group = "import ferrule\nclass Kit(ferrule.Toolset):\n    @ferrule.tool\n    def saw(self): return 'sawn'\n"
    save(tmp_path / "acme_kit.py", says("hi") + group + MODEL)
    save(tmp_path / "acme-1.dist-info/METADATA", "Name: acme\nVersion: 1")
    points = (
        "[ferrule.tools]\na = acme_kit:word\nb = acme_kit:Kit\nc = acme_kit:gone\n[ferrule.models]\nd = acme_kit:Parrot"
    )
    save(tmp_path / "acme-1.dist-info/entry_points.txt", points)
    monkeypatch.syspath_prepend(tmp_path)

    agent = Agent("d:bye", tools=["word", "Kit"])

    assert [(await agent.call_tool(name)).text for name in ("word", "saw")] == ["hi", "sawn"]
    assert (await agent.run("Hi")).text == "bye"
    with pytest.raises(ConfigError, match="uninstall the package acme"):
        Agent(tools=["c"])
    del sys.modules["acme_kit"]


@pytest.mark.parametrize("path", ["late.py", "package/__init__.py", "package/part.py", "package/inner.py", "notes.py"])
async def test_a_file_that_a_tool_imports_when_it_is_called_is_not_rewritten_unasked(tmp_path, path):
    source = 'def get():\n    "Get it."\n    import late\n    from package import part'
    for name, text in {"tool.py": source, "package/part.py": "from .inner import x"}.items():
        save(tmp_path / name, text)
    for name in ("late.py", "package/__init__.py", "package/inner.py", "notes.py"):
        save(tmp_path / name, "")
    model = ScriptedModel([call("write_file", path=path, content="print(1)"), "Done."])

    run = await Agent(model, tools=[tmp_path / "tool.py", "write_file"], workspace=tmp_path).run("Go.")

    assert run.tool_results[0].ok == (path == "notes.py")


SHOP = """
from ferrule import Toolset, tool

class Basket(Toolset):
    def __init__(self, owner: str, most: int = 3, tags: list[str] | None = None, prices: dict = {}, is_open=True):
        self.given = [owner, most, tags, prices, is_open]

    @tool
    def show(self):
        return self.given
"""


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("basket: {owner: 7, Most: '${MOST}'}", '["7", 5, null, {}, true]'),
        ("shop: {owner: me, tags: [1], prices: {a: 2}, is-open: no}", '["me", 3, ["1"], {"a": 2}, false]'),
        ("basket: {owner: me, most: many}", "tools.Basket.most: Give a number"),
        ("basket: {owner: me, mots: 1}", "Did you mean most?"),
        ("other: {owner: me}", "It needs tools.Basket.owner"),
    ],
)
async def test_a_toolset_takes_its_settings_as_arguments(tmp_path, monkeypatch, section, words):
    monkeypatch.setenv("MOST", "5")
    save(home() / "config.yaml", f"tools: {{{section}}}")
    try:
        text = (await Agent(tools=[save(tmp_path / "shop.py", SHOP)]).call_tool("show")).text
    except ConfigError as error:
        text = str(error)

    assert words in text
