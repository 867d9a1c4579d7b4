import asyncio
import dataclasses

import pytest

from ferrule import (
    Agent,
    AssistantMessage,
    ConfigError,
    Context,
    File,
    LimitError,
    Limits,
    ModelError,
    ModelSettings,
    Session,
    ToolCall,
    ToolError,
    Toolset,
    Usage,
    UserMessage,
    tool,
)
from ferrule.events import RetractEvent
from ferrule.models import Finish, RawCall
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, assert_every_call_is_answered, events_of


async def test_model_recovers_from_an_unknown_tool():
    model = ScriptedModel([call("plus", a=2, b=3), call("add", a=2, b=3), "It is 5."])

    run = await Agent(model, tools=[add]).run("What is 2 + 3?")

    assert [result.text for result in run.tool_results] == ['There is no tool named "plus". Call one of: add.', "5"]
    assert run.text == "It is 5."
    assert [message.role for message in run.messages] == ["user", *["assistant", "tool"] * 2, "assistant"]


async def test_events_are_frozen_and_come_in_order():
    def slow(context: Context):
        context.progress("half", 0.5)
        return "ready"

    events = await events_of(Agent(ScriptedModel([["Checking.", call("slow")], "All ready."]), tools=[slow]))

    assert " ".join(event.type for event in events) == "text tool_call tool_progress tool_result text text done"
    assert events[1].id == events[2].id == events[3].id
    assert events[-1].text == "All ready."
    with pytest.raises(dataclasses.FrozenInstanceError):
        events[0].text = ""


async def test_retracted_text_is_no_part_of_the_answer():
    assert (await Agent(ScriptedModel([["wrong", RetractEvent("retry"), "right"]])).run("Go.")).text == "right"


async def test_a_session_continues_and_totals_its_usage():
    def count(context: Context):
        context.state["n"] = context.state.get("n", 0) + 1
        return context.state["n"]

    cost = Finish(usage=Usage(10, 2, 1, 1))
    model = ScriptedModel([[call("count"), cost], ["one", cost]] * 2)
    agent, session = Agent(model, tools=[count]), Session()

    await agent.run("first", session=session)
    second = await agent.run("second", session=session)

    assert [result.text for result in second.tool_results] == ["2"]
    assert (second.usage, session.usage) == (Usage(20, 4, 2, 2), Usage(40, 8, 4, 4))
    assert model.requests[-1].messages[0] == UserMessage("first")


async def test_one_agent_serves_many_runs_apart():
    async def echo(context: Context):
        await asyncio.sleep(0)
        return context.deps

    def step(request):
        return request.messages[-1].text if request.messages[-1].role == "tool" else call("echo")

    agent = Agent(ScriptedModel([step] * 40), tools=[echo])

    runs = await asyncio.gather(*(agent.run("Go.", deps=n) for n in range(20)))

    assert [run.text for run in runs] == [str(n) for n in range(20)]


async def test_a_session_takes_one_run_at_a_time():
    entered, release = asyncio.Event(), asyncio.Event()

    async def wait():
        entered.set()
        await release.wait()

    agent, session = Agent(ScriptedModel([call("wait"), "first"]), tools=[wait]), Session()
    first = asyncio.create_task(agent.run("one", session=session))
    await entered.wait()

    with pytest.raises(ConfigError, match="in use"):
        await agent.run("two", session=session)
    release.set()

    assert [message.text for message in (await first).messages if message.role == "user"] == ["one"]


async def test_a_paused_stream_learns_that_its_session_was_taken():
    agent, session = Agent(ScriptedModel(["one two", "three"])), Session()
    paused = agent.stream("first", session=session)
    await anext(paused)

    await agent.run("second", session=session)

    with pytest.raises(ConfigError, match="Another run took"):
        await anext(paused)


async def test_a_history_with_an_open_call_is_mended():
    session = Session([UserMessage("Go."), AssistantMessage(calls=(ToolCall("1", "add", {}),))])

    await Agent(ScriptedModel(["ok"])).run("And?", session=session)

    assert_every_call_is_answered(session.messages)


async def test_missing_and_reused_ids_become_unique():
    same = [RawCall("add", {"a": n, "b": 0}, id) for n, id in enumerate(["0", "0", ""])]

    run = await Agent(ScriptedModel([same, same[0], "ok"]), tools=[add]).run("Go.")

    assert len({result.id for result in run.tool_results}) == 4
    assert run.tool_results[0].id == "0"
    assert_every_call_is_answered(run.messages)


async def test_the_step_limit_ends_the_run_and_keeps_the_session():
    model = ScriptedModel([call("add", a=n, b=0) for n in range(9)])

    with pytest.raises(LimitError, match=r"3 steps.*max_steps") as stop:
        await Agent(model, tools=[add], max_steps=3).run("Go.")

    assert len(model.requests) == 3
    assert_every_call_is_answered(stop.value.session.messages)


async def test_repeats_are_pointed_out_at_the_third_and_end_the_run_at_the_sixth():
    with pytest.raises(LimitError, match="add 6 times") as stop:
        await Agent(ScriptedModel([call("add", a=1, b=1)] * 9), tools=[add]).run("Go.")

    results = [message.text for message in stop.value.session.messages if message.role == "tool"]
    assert ["same result" in text for text in results] == [False, False, True, True, True, True]


async def test_two_calls_in_turn_are_a_circle_but_a_check_between_edits_is_not():
    circle = [call("add", a=1, b=1), call("add", a=2, b=2)] * 10
    progress = [step for n in range(10) for step in (call("add", a=n, b=5), call("add", a=0, b=0))]

    with pytest.raises(LimitError, match="same result"):
        await Agent(ScriptedModel(circle), tools=[add]).run("Go.")
    assert (await Agent(ScriptedModel([*progress, "ok"]), tools=[add]).run("Go.")).text == "ok"


async def test_return_direct_ends_the_run_but_only_on_success():
    @tool(return_direct=True)
    def banner(text: str):
        if not text:
            raise ToolError("Give a text.")
        return text.upper()

    events = await events_of(Agent(ScriptedModel([call("banner", text=""), call("banner", text="hi")]), tools=[banner]))

    assert [(event.type, event.text) for event in events[-2:]] == [("text", "HI"), ("done", "HI")]
    assert events[-1].session.messages[-1].role == "assistant"


async def test_a_long_result_is_cut_and_can_be_read_in_pages():
    whole = "".join(f"{n} " for n in range(20_000))

    def dump():
        return whole

    pages = []

    def read_on(request):
        last = request.messages[-1]
        if last.name == "dump":
            return call("read_result", id=last.id, start=0)
        page, _, footer = last.text.rpartition("\n")
        pages.append(page)
        return "ok" if footer == "[End]" else call("read_result", id="big", start=int(footer[13:-1]))

    model = ScriptedModel([RawCall("dump", id="big"), *[read_on] * 9])
    run = await Agent(model, tools=[dump]).run("Go.")

    first = run.tool_results[0]
    assert all(len(result.text) <= 30_000 for result in run.tool_results)
    assert first.text.startswith("0 1 2") and first.text.endswith("19999 ")
    assert first.full_text == "".join(pages) == whole
    assert [len(request.tools) for request in model.requests[:2]] == [1, 2]


async def test_an_endless_reply_is_stopped():
    with pytest.raises(ModelError, match="max_reply_size"):
        await Agent(ScriptedModel(["word " * 100]), limits=Limits(max_reply_size=50)).run("Go.")


async def test_an_answer_cut_by_the_token_limit_says_so(caplog):
    run = await Agent(ScriptedModel([["It is", Finish("length")]])).run("Go.")

    assert (run.text, run.finish_reason) == ("It is", "length")
    assert "max_tokens" in caplog.text


async def test_a_forced_call_binds_only_the_first_step():
    model = ScriptedModel([call("add", a=1, b=2), "3"])

    await Agent(model, tools=[add], settings=ModelSettings(tool_choice="add")).run("Go.")

    assert [request.settings.tool_choice for request in model.requests] == ["add", None]
    with pytest.raises(ConfigError, match="on offer are: add"):
        await Agent(model, tools=[add], settings=ModelSettings(tool_choice="plus")).run("Go.")


async def test_toolsets_are_asked_at_each_step_and_a_broken_one_costs_only_itself(caplog):
    class Door(Toolset):
        opened = closed = False

        def list_tools(self):
            return [tool(add)] if self.opened else [tool(self.unlock)]

        def unlock(self):
            self.opened = True

        async def aclose(self):
            self.closed = True

    class Broken(Toolset):
        async def list_tools(self):
            raise OSError("no route")

    door, model = Door(), ScriptedModel([call("unlock"), call("add", a=1, b=2), "ok"])
    async with Agent(model, tools=[Broken(), door]) as agent:
        run = await agent.run("Go.")

    assert run.tool_results[-1].text == "3"
    assert caplog.messages == ["Broken is unavailable: OSError: no route"]
    assert door.closed


async def test_attachments_reach_the_model_and_the_tools(tmp_path):
    (tmp_path / "note.txt").write_text("hi")

    def peek(context: Context):
        return [context.attachments[0].name, str(context.workspace), context.model.name]

    model = ScriptedModel([call("peek"), "ok"])
    run = await Agent(model, tools=[peek], workspace=tmp_path).run("Go.", attachments=[tmp_path / "note.txt"])

    assert run.messages[0].files == (File(b"hi", "text/plain", "note.txt"),)
    assert all(part in run.tool_results[0].text for part in ("note.txt", tmp_path.name, "scripted"))


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"max_steps": 0}, "from 1 up"),
        ({"mode": "yolo"}, "read_only, auto or full"),
        ({"model": "gpt-4"}, "openai:MODEL"),
        ({"tools": add}, "must be a list"),
        ({"tools": ["calculator"]}, "Did you mean calculate"),
        ({"tools": [add, tool(lambda: 1, name="add")]}, "Two tools are named add"),
        ({"tools": [5]}, "is not a tool"),
    ],
)
def test_wrong_settings_name_the_remedy(options, remedy):
    with pytest.raises(ConfigError, match=remedy):
        Agent(**options)
