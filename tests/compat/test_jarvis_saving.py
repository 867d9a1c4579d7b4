"""A stored session gives a platform its history back. Each `ask` stands for a new process."""

import json

import pytest

from ferrule.compat.imports import import_plugin
from ferrule.compat.jarvis.platform import PlatformModel
from ferrule.messages import AssistantMessage, Conversation, UserMessage
from ferrule.models import Request
from ferrule.support.home import home
from tests.compat.test_jarvis_platform import ECHO
from tests.helpers import ferrule
from tests.helpers import save as write

KEEPER = """
import json, pathlib
class Keeper(Echo):
    def save(self, path):
        return pathlib.Path(path).write_text(json.dumps(self.log))
    def restore(self, path):
        self.log[:] = [*json.loads(pathlib.Path(path).read_text()), "restored"]
        return True
"""
A, OK, B = UserMessage("a"), AssistantMessage("ok", model="echo:m"), UserMessage("b")


@pytest.fixture
def keeper(save):
    return import_plugin(save("keeper.py", ECHO, KEEPER)).Keeper


async def ask(platform, messages, notes, instructions="S", model="m"):
    """The notes as a store would give them back."""
    conversation, model = Conversation(notes=notes), PlatformModel(platform, model)
    async for _ in model.stream(Request(messages, instructions=instructions, conversation=conversation)):
        pass
    await model.aclose()
    return json.loads(json.dumps(notes))


def got_a_transcript(platform):
    _, _, message, *_ = platform.made[-1]
    return message.startswith("The conversation so far")


async def test_a_restored_platform_hears_only_what_is_new_and_is_not_deleted(keeper):
    notes = await ask(keeper, [A, OK, B], await ask(keeper, [A], {}))
    await ask(keeper, [A, OK, B, OK, UserMessage("c")], notes)

    assert keeper.made[-1] == ["model m", "system S", "a", "restored", "b", "restored", "c"]


async def test_an_ordinary_session_is_not_saved(keeper, caplog):
    keeper.save = lambda self, path: self.log.append("saved")

    await ask(keeper, [A], None)

    assert keeper.made == [["model m", "system S", "a", "deleted"]]


@pytest.mark.parametrize(
    ("messages", "options"),
    [
        ([A, OK, B], {"instructions": "other"}),
        ([A, OK, B], {"model": "other"}),
        ([A, AssistantMessage("ok", model="other"), B], {}),
        ([UserMessage("a summary"), OK, B], {}),
    ],
)
async def test_a_note_for_another_history_gives_a_transcript(keeper, messages, options):
    await ask(keeper, messages, await ask(keeper, [A], {}), **options)

    assert got_a_transcript(keeper)


async def test_what_another_model_said_since_is_told(keeper):
    await ask(keeper, [A, OK, B, AssistantMessage("mine", model="other"), B], await ask(keeper, [A], {}))

    assert got_a_transcript(keeper)
    assert "mine" in keeper.made[-1][2]


@pytest.mark.parametrize("method", ["save", "restore"])
@pytest.mark.parametrize("fault", [lambda self, path: self.log.append("spoilt"), lambda self, path: 1 / 0])
async def test_a_failure_gives_a_new_instance_a_transcript(keeper, method, fault):
    setattr(keeper, method, fault)

    await ask(keeper, [A, OK, B], await ask(keeper, [A], {}))

    assert got_a_transcript(keeper)


@pytest.mark.parametrize("damage", [{"file": "?"}, {"version": 2}, {"count": "1"}])
async def test_a_damaged_or_newer_note_gives_a_transcript(keeper, damage):
    notes = await ask(keeper, [A], {})

    await ask(keeper, [A, OK, B], {key: note | damage for key, note in notes.items()})

    assert got_a_transcript(keeper)


async def test_a_file_that_holds_a_key_is_not_stored(keeper, monkeypatch, caplog):
    monkeypatch.setenv("ECHO_KEY", "hunter2-hunter2")
    notes = await ask(keeper, [A], {})

    assert await ask(keeper, [A, OK, UserMessage("hunter2-hunter2")], notes) == {}
    assert keeper.made[-1][-1] == "deleted"
    assert "holds a key" in caplog.text and "hunter2" not in caplog.text


def test_a_named_session_is_restored_by_the_next_command():
    source = ECHO.replace('["o", None, "k"]', '[" ".join([*self.log[1:], message])]') + KEEPER.replace(
        "import json, pathlib", ""
    )
    write(home() / "models/keeper.py", "import json, pathlib" + source.replace("class Keeper(Echo):\n", ""))

    runs = [ferrule("run", prompt, "-m", "echo", "--session", "talk") for prompt in "ab"]

    assert [done.stdout for done in runs] == ["a\n", "a restored b\n"], runs
