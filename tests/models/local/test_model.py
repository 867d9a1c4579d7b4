"""The real engine, on SmolLM2-135M."""

import asyncio
import configparser
import json
import re
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import aclosing
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Literal

import pytest

from ferrule import (
    Agent,
    AssistantMessage,
    ConfigError,
    Context,
    File,
    ModelError,
    ModelSettings,
    Session,
    ToolError,
    UserMessage,
    tool,
)
from ferrule.builtins.calculator import calculate
from ferrule.messages import ToolCall, ToolResult
from ferrule.models import Finish, RawCall, Request
from ferrule.models.local import LocalModel, guided
from ferrule.models.local.engine import Engine
from ferrule.models.local.step import Step
from tests.helpers import events_of

pytestmark = pytest.mark.real_model

STORY = [UserMessage("Write a very long story about a lighthouse.")]


@pytest.fixture(scope="module")
def model(smol_gguf):
    model = LocalModel(str(smol_gguf))
    yield model
    asyncio.run(model.aclose())


@pytest.fixture(scope="module")
def engine(smol_gguf):
    engine = Engine(smol_gguf)
    yield engine
    engine.close()


def calls(run):
    return [(call.name, call.arguments) for message in run.messages for call in getattr(message, "calls", ())]


async def collect(parts):
    return [part async for part in parts]


def tide(harbour: str, day: Literal["today", "tomorrow"] = "today") -> str:
    """Get the time of high tide in a harbour."""
    if harbour == "Madrid":
        raise ToolError("There is no such harbour.")
    return "06:40"


async def test_each_sum_in_a_conversation_is_answered_through_a_call(model):
    agent, session = Agent(model, tools=[tide, calculate]), Session()

    first = await agent.run("What is 12345 + 67890?", session=session)
    second = await agent.run("Multiply 80235 by 2", session=session)

    assert calls(first) == [("calculate", {"text": "12345 + 67890"})]
    assert "80235" in first.text and "160470" in second.text
    assert first.usage.requests == 2 and first.usage.input_tokens > 0


async def test_tool_without_examples_is_called(model):
    run = await Agent(model, tools=[calculate, tide]).run("When is high tide in Dover tomorrow?")

    ((name, given),) = calls(run)
    assert (name, given["harbour"].title(), given["day"]) == ("tide", "Dover", "tomorrow") and "06:40" in run.text


@pytest.mark.parametrize("guided", [False, True])
async def test_picture_becomes_a_note_and_the_talk_goes_on(model, guided):
    agent = Agent(model, settings=ModelSettings(max_tokens=3, guided=guided))

    events = await events_of(agent, "What is this?", attachments=[File(b"\x89PNG", "image/png", "logo.png")])
    later = await events_of(agent, "Say hello.", session=events[-1].session)

    assert [event.kind for event in events + later if event.type == "notice"] == ["file"]
    assert events[-1].text and later[-1].text


async def test_large_csv_reaches_the_tool(model):
    @tool(examples=[("What is the total of the attached file?", {})])
    def total(context: Context) -> int:
        """Get the total of the attached CSV file."""
        return sum(int(line.split(b",")[1]) for line in context.attachments[0].data.splitlines()[1:])

    sales = File(b"city,amount\n" + b"Oslo,7\n" * 50_000, "text/csv", "sales.csv")

    run = await Agent(model, tools=[total]).run("What is the total of the attached CSV file?", attachments=[sales])

    assert "350000" in run.text


async def test_section_of_a_real_file_is_read(model, workspace):
    @tool(examples=[("Read the mail section of tool.ini", {"path": "tool.ini", "section": "mail"})])
    def read_section(path: str, section: str) -> dict[str, str]:
        """Read one section of an .ini file."""
        parser = configparser.ConfigParser()
        parser.read(path)
        return dict(parser[section])

    (workspace / "shop.ini").write_text("[web]\nport = 80\n[queue]\nbroker = rabbit\nworkers = 12\n")

    run = await Agent(model, tools=[read_section]).run("Read the queue section of shop.ini")

    assert "rabbit" in run.text and "12" in run.text


async def test_plain_question_gets_a_plain_answer(model):
    run = await Agent(model, tools=[calculate, tide]).run("What is the capital of France?")

    assert calls(run) == [] and "Paris" in run.text


async def test_failed_call_is_reported_and_not_repeated(model):
    run = await Agent(model, tools=[tide]).run("When is high tide in Madrid?")

    assert len(calls(run)) == 1 and "no such harbour" in run.text


@pytest.mark.parametrize(("choice", "called"), [("none", []), ("tide", ["tide"])])
async def test_tool_choice_overrules_the_request(model, choice, called):
    settings = ModelSettings(tool_choice=choice, max_tokens=20)

    run = await Agent(model, tools=[calculate, tide], settings=settings).run("Calculate 2 + 2 in Hull")

    assert [name for name, _ in calls(run)] == called


async def test_general_guide_writes_a_valid_call_for_a_nested_schema(engine):
    @tool
    def book(seats: tuple[int, Literal["aisle", 'by the "window"']], meal: bool | None = None) -> None:
        """Book seats."""

    settings = ModelSettings(tool_choice="required", max_tokens=200)
    request = Request([UserMessage("Hello")], (book,), settings=settings)

    first, *_ = await collect(guided.reply(Step(engine, settings, 1024), request))

    assert first.name == "book"
    book.check(json.loads(first.arguments))


async def test_general_guide_answers_rather_than_repeat_a_call(engine):
    @tool
    def ping() -> None:
        """Ping."""

    history = [UserMessage("Ping")]
    for number in "123":
        history += [AssistantMessage(calls=(ToolCall(number, "ping", {}),)), ToolResult(number, "ping", False, "busy")]
    settings = ModelSettings(max_tokens=30)

    parts = await collect(guided.reply(Step(engine, settings, 1024), Request(history, (ping,), settings=settings)))

    assert parts and not any(isinstance(part, RawCall) for part in parts)
    assert not "".join(part.text for part in parts).startswith(("Tool:", "Answer:"))


async def test_unguided_model_streams_within_max_tokens_and_gets_its_tools_in_the_prompt(model, caplog):
    settings = ModelSettings(guided=False, max_tokens=6, temperature=0)

    *texts, bare = await events_of(Agent(model, settings=settings), STORY[0].text)
    *_, told = await events_of(Agent(model, tools=[calculate], settings=settings), STORY[0].text)

    assert len(texts) > 1 and (bare.finish_reason, bare.usage.output_tokens) == ("length", 6)
    assert told.usage.input_tokens > bare.usage.input_tokens + 50
    assert "has no tool support, so the tools are listed in the prompt" in caplog.text


@dataclass
class Sum:
    total: int


@dataclass
class Tide:
    harbour: str
    time: str


@pytest.mark.parametrize(
    ("kind", "prompt", "wanted"),
    [
        (Sum, "What is 12345 + 67890?", Sum(80235)),
        (int, "What is 12345 + 67890?", 80235),
        (Tide, "When is high tide in Oban?", Tide("Oban", "06:40")),
    ],
)
async def test_tiny_model_gives_a_typed_value_after_a_call(model, kind, prompt, wanted):
    run = await Agent(model, tools=[calculate, tide], output=kind).run(prompt)

    assert run.output == wanted and len(calls(run)) == 1


async def test_tiny_model_invents_no_value_after_a_failed_call(model):
    with pytest.raises(ModelError, match="tide failed: There is no such harbour"):
        await Agent(model, tools=[tide], output=Tide).run("When is high tide in Madrid?")


@pytest.mark.parametrize("is_guided", [True, False])
async def test_grammar_holds_an_answer_to_its_schema(model, is_guided):
    kind = tuple[Literal["red", "green"], bool]
    agent = Agent(model, output=kind, settings=ModelSettings(guided=is_guided, temperature=0))

    run = await agent.run("Tell me a story.")

    assert run.output[0] in ("red", "green") and run.usage.requests == 1


async def test_guided_reply_of_a_larger_model_is_held_to_the_schema_and_untagged(engine):
    schema = {"type": "array", "items": {"enum": ["a", "b"]}, "minItems": 2, "maxItems": 2}
    request = Request(STORY, (calculate,), settings=ModelSettings(tool_choice="none"), output_schema=schema)

    parts = await collect(guided.reply(Step(engine, request.settings, 1024), request))

    assert re.fullmatch(r'\["[ab]", "[ab]"\]', "".join(part.text for part in parts))


async def test_context_size_is_known_once_prepared(smol_gguf):
    model = LocalModel(str(smol_gguf))

    await model.prepare()

    assert model.profile.context_size == 8192


async def test_overflow_names_the_remedy(smol_gguf):
    model = LocalModel(str(smol_gguf))
    request = Request([UserMessage("word " * 600)], settings=ModelSettings(context_size=256))

    with pytest.raises(ModelError, match=r"holds 256\. Raise context_size") as caught:
        await collect(model.stream(request))

    assert caught.value.kind == "overflow"
    await model.aclose()


async def test_closing_a_stream_stops_an_endless_reply(engine, monkeypatch):
    brief = {"prompt": "b", "max_tokens": 1}
    await collect(engine.stream("completions", brief, 1024))
    server, written = engine._server._native, []

    def watched(body, deliver):
        server.handle_completions(body, lambda chunk: written.append(chunk) or deliver(chunk))

    monkeypatch.setattr(engine._server, "_native", SimpleNamespace(handle_completions=watched))
    async with aclosing(engine.stream("completions", {"prompt": "a", "grammar": 'root ::= "a" root'}, 1024)) as chunks:
        await anext(chunks)
    await collect(engine.stream("completions", brief, 1024))

    assert 0 < len(written) < 500  # left alone, it fills the context


def test_model_serves_one_event_loop_after_another_and_after_closing(model):
    async def three_at_once():
        request = Request(STORY, settings=ModelSettings(max_tokens=2))
        replies = await asyncio.gather(*(collect(model.stream(request)) for _ in range(3)))
        await model.aclose()
        return [type(parts[-1]) for parts in replies]

    assert asyncio.run(three_at_once()) == asyncio.run(three_at_once()) == [Finish] * 3


async def test_port_of_the_engine_wants_a_key(engine):
    await collect(engine.stream("completions", {"prompt": "a", "max_tokens": 1}, 1024))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    with pytest.raises(urllib.error.HTTPError, match="401") as caught:
        opener.open(f"{engine._server.address}/v1/completions", b'{"prompt": "a", "max_tokens": 1}')
    caught.value.close()


async def test_truncated_file_names_the_remedy(smol_gguf, tmp_path):
    with smol_gguf.open("rb") as whole:
        (tmp_path / "half.gguf").write_bytes(whole.read(5_000_000))

    with pytest.raises(ConfigError, match="download it again"):
        await collect(LocalModel(str(tmp_path / "half.gguf")).stream(Request(STORY)))


def test_exit_in_the_middle_of_a_reply_is_silent(smol_gguf):
    script = """
import asyncio, sys, threading
from ferrule import UserMessage
from ferrule.models import Request
from ferrule.models.local import LocalModel

async def talk():
    async for _ in LocalModel(sys.argv[1]).stream(Request([UserMessage("Write a very long story.")])):
        talking.set()

talking = threading.Event()
threading.Thread(target=asyncio.run, args=(talk(),), daemon=True).start()
talking.wait()
"""
    done = subprocess.run([sys.executable, "-c", script, smol_gguf], capture_output=True, text=True, timeout=120)

    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


async def test_tiny_model_still_calls_after_its_conversation_was_shortened(model):
    turns = ((UserMessage(f"Note {n}: " + "apples 7 " * 200), AssistantMessage("Noted.")) for n in range(40))
    session = Session(message for turn in turns for message in turn)

    run = await Agent(model, tools=["calculate"]).run("What is 12345 + 67890?", session=session)

    assert session.log.compaction.summary and "80235" in run.text
