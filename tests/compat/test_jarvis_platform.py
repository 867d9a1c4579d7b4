import gc
from pathlib import Path

import pytest

from ferrule import Agent, File, Limits, ModelError, Session
from ferrule.compat.imports import import_plugin
from ferrule.compat.jarvis.platform import PlatformModel, platforms_in
from ferrule.testing import ScriptedModel
from tests.compat.plugin_support import SAMPLES, found_in

SCRIPTED = SAMPLES / "jarvis/platforms/scripted.py"
ECHO = """
import threading
from jarvis.jarvis_platform.base import BasePlatform

class Echo(BasePlatform):
    made = []
    def __init__(self):
        self.log = []
        self.made.append(self.log)
    @classmethod
    def platform_name(cls): return "echo"
    def name(self): return "Echo"
    def get_model_list(self): return []
    def set_model_name(self, name): self.log.append(f"model {name}")
    def set_system_prompt(self, text): self.log.append(f"system {text}")
    def delete_chat(self): self.log.append("deleted")
    def chat(self, message):
        print("asking")
        yield from self.reply(message)
        self.log.append(message)
    def reply(self, message):
        return ["o", None, "k"]
"""


@pytest.fixture
def echo(save):
    return import_plugin(save("anything.py", ECHO)).Echo


async def test_the_scripted_sample_calls_word_stats_and_answers(monkeypatch):
    [(name, platform)] = platforms_in(import_plugin(SCRIPTED), SCRIPTED)  # its constructor would fail here
    monkeypatch.setenv("SCRIPTED_PREFIX", "Result:")
    model = PlatformModel(platform, "scripted-1")

    async with Agent(model, tools=found_in(SAMPLES / "jarvis/tools/word_stats.py")) as agent:
        answers = [(await agent.run("Count.")).text for _ in range(2)]

    assert (name, model.name) == ("scripted", "scripted:scripted-1")
    assert answers == ["Result: [scripted-1] <stdout>\n6 words: to=2 be=2\n</stdout>"] * 2
    assert await model.list_models() == [("scripted-1", "Follows a fixed script")]


async def test_a_missing_key_is_a_model_error():
    with pytest.raises(ModelError, match="scripted failed with KeyError: 'SCRIPTED_PREFIX'"):
        await Agent(PlatformModel(import_plugin(SCRIPTED).ScriptedPlatform, None)).run("Hi.")


def test_a_missing_method_is_named_and_bases_are_left_out(save):
    path = save("mine.py", ECHO.replace("def chat(", "def talk("))
    [found] = platforms_in(import_plugin(path), path)
    assert (found.name, "lacks chat." in found.reason) == ("echo", True)

    save("mine.py", path.read_text(), "class Whole(Echo):\n    chat = Echo.talk")
    assert [cls.__name__ for _, cls in platforms_in(import_plugin(path), path)] == ["Whole"]


async def test_each_conversation_has_an_instance_that_hears_only_what_is_new(echo, capsys):
    first, second = Session(), Session()

    async with Agent(PlatformModel(echo, "m"), instructions="Be brief.") as agent:
        for prompt, session in [("a", first), ("b", second), ("c", first)]:
            assert (await agent.run(prompt, session=session)).text == "ok"

    start = ["model m", "system Be brief."]
    assert echo.made == [[*start, "a", "c", "deleted"], [*start, "b", "deleted"]]
    assert capsys.readouterr() == ("", "asking\n" * 3)


async def test_the_chat_of_a_dropped_session_is_deleted(echo):
    agent = Agent(PlatformModel(echo, None))

    await agent.run("a")
    gc.collect()
    await agent.run("b")

    assert echo.made == [["system ", "a", "deleted"], ["system ", "b"]]


async def test_what_another_model_said_comes_as_a_transcript(echo):
    session, other, agent = Session(), Agent(ScriptedModel(["One.", "Three."])), Agent(PlatformModel(echo, None))

    for one, prompt in [(other, "first"), (agent, "second"), (other, "third"), (agent, "fourth")]:
        await one.run(prompt, session=session)

    [[_, began, went_on]] = echo.made
    assert began.index("first") < began.index("One.") < began.index("second")
    assert ("Three." in went_on, "second" in went_on) == (True, False)


@pytest.mark.parametrize("mishap", ["fails", "is cancelled", "new instructions", "is closed"])
async def test_a_chat_that_cannot_go_on_is_replaced(echo, mishap):
    session, agent = Session(), Agent(PlatformModel(echo, None))
    await agent.run("first", session=session)
    if mishap == "fails":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(echo, "reply", lambda *_: 1 / 0)
            with pytest.raises(ModelError, match=r'ZeroDivisionError.*last printed "asking"'):
                await agent.run("lost", session=session)
    elif mishap == "is cancelled":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(echo, "reply", lambda *_: iter(lambda: "Endless words. ", None))
            stream = agent.stream("lost", session=session)
            await anext(stream)
            await stream.aclose()
    elif mishap == "is closed":
        await agent.aclose()
    else:
        agent.instructions = "Be brief."

    await agent.run("last", session=session)

    old, new = echo.made
    assert old[-1] == "deleted"
    assert new[-1].index("first") < new[-1].index("ok") < new[-1].index("last")


@pytest.mark.parametrize(
    ("reply", "limits", "words"),
    [
        ("__import__('sys').exit(2)", Limits(), "SystemExit"),
        ("[b'bytes']", Limits(), "yielded bytes"),
        ("__import__('absent_sdk')", Limits(), "install.* absent-sdk"),
        ("iter(lambda: 'word ' * 100, None)", Limits(max_reply_size=2000), "over 2,000"),
        ("while_success(lambda: 1 / 0, 0.01)", Limits(model_timeout=0.2), "silent for 0.2 s"),
    ],
)
async def test_every_failure_is_a_model_error(save, reply, limits, words):
    source = ECHO.replace('["o", None, "k"]', reply)
    echo = import_plugin(save("mine.py", "from jarvis.jarvis_utils.utils import while_success", source)).Echo

    with pytest.raises(ModelError, match=words):
        await Agent(PlatformModel(echo, None), limits=limits).run("Hi.")


async def test_attachments_are_uploaded_once_and_removed_afterwards(echo):
    uploads, session = [], Session()
    echo.upload_files = lambda _, paths: not uploads.extend((Path(path), Path(path).read_bytes()) for path in paths)

    async with Agent(PlatformModel(echo, None)) as agent:
        await agent.run("Look.", session=session, attachments=[File(b"1", name="../a.txt"), File(b"2", "image/png")])
        await agent.run("And?", session=session)

    assert [(path.name, data, path.exists()) for path, data in uploads] == [
        ("a.txt", b"1", False),
        ("file.png", b"2", False),
    ]


async def test_an_attachment_that_cannot_be_uploaded_fails_only_its_own_run(echo):
    agent, session = Agent(PlatformModel(echo, None)), Session()

    with pytest.raises(ModelError, match=r"takes no attachments.*a\.txt"):
        await agent.run("Look.", session=session, attachments=[File(b"1", name="a.txt")])
    await agent.run("Never mind.", session=session)

    assert "could not be attached" in echo.made[-1][-1]


async def test_a_tool_may_return_an_image_and_sees_the_platform(echo, save):
    def draw():
        """Draw."""
        return File(b"1", "image/png", "a.png")

    source = """
        class Who:
            name, description, parameters = "who", "Who.", {}
            def execute(self, args):
                return {"success": True, "stdout": args["agent"].model.name()}
    """
    replies = iter(f"<TOOL_CALL>\nwant: it\nname: {name}\narguments: {{}}\n</TOOL_CALL>" for name in ("draw", "who"))
    echo.reply = lambda *_: [next(replies, "Done.")]

    run = await Agent(PlatformModel(echo, None), tools=[draw, *found_in(save("who.py", source))]).run("Go.")

    assert (run.text, run.tool_results[1].text) == ("Done.", "Echo")


def test_the_base_class_serves_a_platform_used_directly(echo):
    echo.reply = lambda *_: ["<think>a\n</th", "ink>b<thinking>c</thinking>"]

    with echo() as platform:
        assert platform.chat_until_success("Hi.") == "b"

    assert platform.log == ["Hi.", "deleted"]


def test_a_platform_of_today_gets_its_own_config_and_tags_its_pieces(save):
    source = """
        class Tagged(Echo):
            def __init__(self, platform_type="normal", agent=None):
                BasePlatform.__init__(self, platform_type=platform_type, agent=agent)
                self.log, self.said = [], f"{self.model_name} {self._llm_config['word']}"
            def reply(self, message): return [("reason", "Hm."), ("content", self.said)]
    """
    llms = (
        "{a: {platform: echo, model: a, llm_config: {word: x}}, b: {platform: echo, model: b, llm_config: {word: y}}}"
    )
    save(Path.home() / ".jarvis/config.yaml", f"llms: {llms}")
    save(Path.home() / ".jarvis/models/tagged.py", ECHO, source, "del Echo")

    assert Agent("b").run_sync("Hi").text == "b y"
