import asyncio
import sys
import threading

import pytest

from ferrule import Agent, Limits, Session, ToolError, tool
from ferrule.models import Finish, RawCall
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, assert_every_call_is_answered


async def results_of(step, tools, **options):
    return (await Agent(ScriptedModel([step, "ok"]), tools=tools, **options).run("Go.")).tool_results


async def test_blocking_calls_run_at_once_and_results_keep_the_calls_order():
    turns = [threading.Event() for _ in range(4)]
    turns[3].set()

    def after_the_next(n: int):
        assert turns[n + 1].wait(10)
        turns[n].set()
        return n

    results = await results_of([call("after_the_next", n=n) for n in range(3)], [after_the_next])

    assert [result.text for result in results] == ["0", "1", "2"]


@pytest.mark.parametrize(("limit", "order"), [(32, "+1 +2 -1 -2 +3 -3 +4 -4"), (1, "+1 -1 +2 -2 +3 -3 +4 -4")])
async def test_an_exclusive_tool_runs_alone(limit, order):
    log = []

    async def work(n: int):
        log.append(f"+{n}")
        await asyncio.sleep(0.001)
        log.append(f"-{n}")

    step = [call("work", n=1), call("work", n=2), call("alone", n=3), call("work", n=4)]
    await results_of(step, [work, tool(work, name="alone", exclusive=True)], limits=Limits(max_parallel_calls=limit))

    assert " ".join(log) == order


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize(
    ("error", "text"),
    [
        (ToolError("Give a city."), "Give a city."),
        (RuntimeError("unplugged"), "fail ran and failed with RuntimeError: unplugged"),
        (SystemExit(3), "fail ran and failed with SystemExit: 3"),
        (KeyboardInterrupt(), "fail ran and failed with KeyboardInterrupt"),
        (asyncio.CancelledError(), "fail ran and failed with CancelledError"),
        (TimeoutError("its own"), "fail ran and failed with TimeoutError: its own"),
        (StopIteration(), "StopIteration"),
        (GeneratorExit(), "GeneratorExit"),
        (ValueError("bad url ?key=sk-0123456789"), "bad url ?key=[hidden]"),
        (ModuleNotFoundError("No module named 'cv2'", name="cv2"), f"{sys.executable} -m pip install opencv-python"),
    ],
)
async def test_whatever_a_tool_raises_is_a_result(error, text, blocking, monkeypatch):
    monkeypatch.setenv("WEATHER_API_KEY", "sk-0123456789")

    def fail():
        raise error

    async def fail_async():
        raise error

    failed, other = await results_of(
        [call("fail"), call("add", a=1, b=2)], [tool(fail if blocking else fail_async, name="fail"), add]
    )

    assert (failed.ok, other.text) == (False, "3")
    assert text in failed.text


async def test_a_call_that_times_out_is_left_behind():
    release = threading.Event()

    @tool(timeout=0.05)
    def stuck():
        release.wait(30)

    async def slow():
        await asyncio.sleep(30)

    blocked, cancelled = await results_of(
        [call("stuck"), call("slow")], [stuck, slow], limits=Limits(tool_timeout=0.02)
    )
    release.set()

    assert blocked.text.startswith("stuck timed out after 0.05 s. It may still be running")
    assert cancelled.text.startswith("slow timed out after 0.02 s. It may have done part of its work")


async def test_an_exclusive_call_that_was_left_behind_keeps_the_next_from_starting():
    release = threading.Event()
    stuck = tool(lambda: release.wait(30), name="stuck", timeout=0.05, exclusive=True)

    _, second = await results_of([call("stuck"), call("add", a=1, b=2)], [stuck, add])
    release.set()

    assert second.text == "add did not run, since stuck may still be running."


async def test_a_tool_that_was_quick_can_still_time_out_or_hand_over_to_async_code():
    release = threading.Event()

    async def own_timeout():
        async with asyncio.timeout(0):
            await asyncio.sleep(1)

    @tool(timeout=0.05)
    def moody(mood: str):
        return {"quick": str, "stuck": lambda: release.wait(30), "async": own_timeout}[mood]()

    agent = Agent(tools=[moody])
    texts = [(await agent.call_tool("moody", {"mood": mood})).text for mood in ("quick", "async", "quick", "stuck")]
    release.set()

    assert texts[1] == "moody ran and failed with TimeoutError"
    assert texts[3].startswith("moody timed out")


async def test_cancelling_a_run_cancels_its_calls_and_leaves_a_valid_history():
    started, cleaned, release = asyncio.Event(), [], threading.Event()

    async def quick():
        return "finished"

    async def slow():
        try:
            await asyncio.sleep(0.01)
            started.set()
            await asyncio.sleep(30)
        finally:
            cleaned.append(True)

    def stuck():
        release.wait(30)

    step = [call("slow"), call("stuck"), call("quick"), call("later")]
    agent = Agent(ScriptedModel([step, "again"]), tools=[quick, slow, stuck, tool(quick, name="later", exclusive=True)])
    session = Session()
    run = asyncio.create_task(agent.run("Go.", session=session))
    await started.wait()
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    release.set()

    assert cleaned
    assert [message.text.partition(",")[0] for message in session.messages[2:]] == [
        "slow was cancelled. It may have done part of its work",
        "stuck was cancelled. It may still be running",
        "finished",
        "later did not run: the run was cancelled.",
    ]
    assert (await agent.run("Go on.", session=session)).text == "again"


@pytest.mark.parametrize("events_read", range(1, 7))
@pytest.mark.parametrize("closed", [True, False])
async def test_a_stream_may_be_left_at_any_event(events_read, closed):
    def step(request):
        return ["Adding.", call("add", a=1, b=2), call("add", a=3, b=4)] if len(request.messages) == 1 else "ok"

    agent, session = Agent(ScriptedModel([step] * 3), tools=[add]), Session()
    stream = agent.stream("Go.", session=session)
    for _ in range(events_read):
        await anext(stream)
    if closed:
        await stream.aclose()

    assert (await agent.run("Again.", session=session)).text == "ok"
    await stream.aclose()
    assert_every_call_is_answered(session.messages)


async def test_a_tool_cannot_edit_the_history():
    edit = tool(lambda items: items.append(2), name="edit", parameters={"type": "object"})

    run = await Agent(ScriptedModel([call("edit", items=[1]), "ok"]), tools=[edit]).run("Go.")

    assert run.messages[1].calls[0].arguments == {"items": [1]}


@pytest.mark.parametrize(
    ("step", "why"),
    [
        ([RawCall("anything", '{"a": 1, "b": 2'), Finish("length")], "cut off"),
        ([RawCall("anything", ""), Finish("length")], "cut off"),
        ([RawCall("anything", "{}"), Finish("length")], "cut off"),
        (RawCall("anything", "[1, 2]"), "one JSON object"),
        (RawCall("anything", '{"a": NaN}'), "NaN is not a literal"),
        (RawCall("anything", '{"a": ' + "[" * 101 + "]" * 101 + "}"), "100 levels"),
        (RawCall("anything", '{"a": ' + "[" * 100_000), "100 levels"),
    ],
)
async def test_unreadable_arguments_never_run(step, why):
    def anything(**arguments):
        pytest.fail("it ran")

    (result,) = await results_of(step, [anything])

    assert result.text.startswith("anything did not run")
    assert why in result.text
