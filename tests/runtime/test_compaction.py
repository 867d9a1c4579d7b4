import json
import random
from itertools import pairwise

import pytest

from ferrule import (
    Agent,
    AssistantMessage,
    File,
    LimitError,
    Limits,
    Model,
    ModelError,
    ModelSettings,
    Session,
    Usage,
    UserMessage,
)
from ferrule.events import TextEvent
from ferrule.models import Finish
from ferrule.runtime.compaction.summary import INSTRUCTIONS, MOST_REQUESTS
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.helpers import assert_every_call_is_answered

TASK = "Collect the pages, and never delete anything."


def page(number: int, size: int = 1500, padding: str = "") -> str:
    """Read a page."""
    return f"start of {number} " + "x" * size + f" end of {number}"


class Narrow(Model):
    """Has a real limit on its context, and refuses a history in which a call and its result are parted."""

    def __init__(
        self, script, size, *, declares=False, counts=True, summary="SUMMARY", chars_per_token=4, overflow="Too long."
    ):
        self.overflow = overflow
        self.script, self.size, self.counts, self.summary = list(script), size, counts, summary
        self.requests, self.summarised, self.overflows, self.chars_per_token = [], [], 0, chars_per_token
        self.profile.context_size = size if declares else None

    async def stream(self, request):
        texts = [m.text + str([c.arguments for c in getattr(m, "calls", ())]) for m in request.messages]
        tools = json.dumps([tool.spec() for tool in request.tools])
        tokens = len("".join(texts) + tools + request.instructions) // self.chars_per_token
        if tokens > self.size:
            self.overflows += 1
            raise ModelError(self.overflow, "overflow")
        assert_valid(request.messages)
        if request.instructions.startswith(INSTRUCTIONS[:30]):
            self.summarised.append(request.messages[0].text)
            yield TextEvent(self.summary)
        else:
            self.requests.append(request)
            step = self.script.pop(0)
            for part in [TextEvent(step)] if isinstance(step, str) else step:
                yield part
        yield Finish(usage=Usage(tokens if self.counts else 0, 5 if self.counts else 0, requests=1))


def assert_valid(messages):
    assert_every_call_is_answered(messages)
    roles = [message.role for message in messages]
    assert roles[0] == "user" and all(a != b or a == "tool" for a, b in pairwise(roles))


def pages(count, **more):
    return [*([call("page", number=number, **more)] for number in range(count)), "done"]


async def run(model, **options):
    agent = Agent(model, tools=[page], max_steps=500)
    return [event async for event in agent.stream(TASK, **options)]


async def test_old_results_go_first_and_can_be_read_again():
    model = Narrow(pages(12), 4000, declares=True)

    events = await run(model)

    last, history = model.requests[-1].messages, events[-1].session.messages
    assert model.overflows == 0 and not model.summarised and len(last) == len(history) - 1
    assert "read_result" in last[2].text and last[-1].text == page(11)
    assert [m.text for m in history if m.role == "tool"] == [page(number) for number in range(12)]
    shrunk = next(event for event in events if event.type == "compaction")
    assert shrunk.tokens_after < 0.65 * 4000 < shrunk.tokens_before

    again = ScriptedModel([call("read_result", id=last[2].id, start=0), "ok"])
    result = await Agent(again).run("Read it again.", session=events[-1].session)
    assert result.tool_results[0].text == f"{page(0)}\n[End]"


@pytest.mark.parametrize("declares", [True, False], ids=["known size", "overflow"])
@pytest.mark.parametrize("counts", [True, False], ids=["counted", "uncounted"])
async def test_a_long_run_goes_on_with_its_task_and_a_summary(declares, counts):
    model = Narrow(pages(120), 3000, declares=declares, counts=counts)

    events = await run(model)

    assert events[-1].text == "done" and len(events[-1].session.messages) == 242
    assert all(request.messages[0].text.endswith(TASK) for request in model.requests)
    assert "SUMMARY" in model.requests[-1].messages[0].text and "start of 0 " in model.summarised[0]
    assert model.overflows <= (0 if declares else 2)
    assert sum(event.type == "compaction" for event in events) < 60
    assert events[-1].usage.requests == len(model.requests) + len(model.summarised) == events[-1].session.usage.requests


async def test_between_compactions_the_conversation_only_grows():
    model = Narrow(pages(40), 4000, declares=True)

    events = await run(model)

    changes = sum(list(b.messages[: len(a.messages)]) != list(a.messages) for a, b in pairwise(model.requests))
    assert changes == sum(event.type == "compaction" for event in events) > 0


async def test_a_result_larger_than_the_context_is_cut_to_fit():
    model = Narrow(pages(1, size=25_000), 2000)

    events = await run(model)

    seen = model.requests[-1].messages[-1].text
    assert events[-1].text == "done" and seen.startswith("start of 0") and seen.endswith("end of 0")


async def test_a_call_larger_than_the_context_is_summarised_with_its_result():
    model = Narrow(pages(1, size=10, padding="y" * 20_000), 2000)

    events = await run(model)

    assert events[-1].text == "done" and len(model.requests[-1].messages) == 1


async def test_a_chat_keeps_its_first_and_its_last_request():
    model, session = Narrow(["a long answer " * 60] * 40, 2000, declares=True), Session()
    agent = Agent(model)

    for prompt in [TASK, *(f"question {number}" for number in range(39))]:
        await agent.run(prompt, session=session)

    last = model.requests[-1].messages
    assert TASK in last[0].text and last[-1].text.endswith("question 38") and len(last) < 20
    assert last[0].text.count("SUMMARY") == 1 and len(session.messages) == 80


async def test_without_a_summary_the_model_gets_excerpts(caplog):
    model = Narrow(pages(60), 3000, declares=True, summary="")

    await run(model)

    assert "page returned" in model.requests[-1].messages[0].text and "wrote no summary" in caplog.text


async def test_a_prompt_that_can_never_fit_fails_at_once():
    model = Narrow(["never"], 1000)

    with pytest.raises(ModelError, match="Too long"):
        await Agent(model).run("word " * 5000)

    assert model.overflows == 1


async def test_a_stored_compaction_is_not_paid_for_again(tmp_path):
    first, second = Narrow(pages(60), 3000, declares=True), Narrow(["again"], 30_000)
    with SqliteStore(tmp_path / "s.db") as store:
        await run(first, session=store.session("long"))
        result = await Agent(second).run("More?", session=store.session("long"))

    before = list(first.requests[-1].messages)
    assert list(second.requests[0].messages[: len(before)]) == before and len(result.messages) == 124


@pytest.mark.parametrize("seed", range(12))
async def test_any_history_stays_valid_and_keeps_the_task(seed):
    chance = random.Random(seed)
    size = chance.choice([1500, 4000, 16_000])
    model = Narrow([], size, declares=chance.random() < 0.5, counts=chance.random() < 0.7)
    model.chars_per_token = chance.choice([2, 3, 5])
    agent, session = Agent(model, tools=[page], settings=ModelSettings(max_tokens=200)), Session()
    for turn in range(6):
        for _ in range(chance.randrange(8)):
            sizes = [chance.choice([5, 800, 9000, 40_000]) for _ in range(chance.randint(1, 4))]
            model.script.append([call("page", number=chance.getrandbits(20), size=size) for size in sizes])
        model.script.append("answer " * chance.randint(1, 150))
        asked = len(model.requests)

        await agent.run(f"task {turn}", session=session)

        assert all(any(m.text.endswith(f"task {turn}") for m in r.messages) for r in model.requests[asked:])
    assert_valid(session.messages)


@pytest.mark.parametrize("counts", [True, False], ids=["counted", "uncounted"])
async def test_a_run_stops_at_its_token_budget_and_can_be_resumed(counts):
    model = Narrow(pages(6), 100_000, counts=counts)

    with pytest.raises(LimitError, match="its budget is 2,000") as caught:
        await Agent(model, tools=[page], limits=Limits(token_budget=2000)).run(TASK)

    assert 2 <= len(model.requests) <= 4
    result = await Agent(model, tools=[page]).resume(caught.value.session)
    assert result.messages[-1] == AssistantMessage("done", (), "", "custom", result.messages[-1].usage)


def long_chat():
    turns = ((UserMessage(f"Question {n} " + "q" * 900), AssistantMessage("a" * 900)) for n in range(300))
    return Session(message for turn in turns for message in turn)


async def test_a_history_of_any_length_is_summarised_in_a_few_requests():
    model = Narrow(["done"], 3000, declares=True)

    await run(model, session=long_chat())

    assert 1 < len(model.summarised) <= MOST_REQUESTS and model.overflows == 0


async def test_summaries_stop_at_the_budget():
    model = Narrow(["done"], 3000, declares=True)

    with pytest.raises(LimitError, match="budget"):
        await Agent(model, limits=Limits(token_budget=500)).run("Go.", session=long_chat())

    assert len(model.summarised) == 1 and not model.requests


async def test_a_guided_model_gets_excerpts_and_writes_no_summary():
    model = Narrow(["done"], 3000, declares=True)
    model.is_guided = lambda settings: True

    await run(model, session=long_chat())

    assert not model.summarised and "Question 0" in model.requests[0].messages[0].text


async def test_the_size_that_an_overflow_error_states_is_used_at_once():
    model = Narrow(["done"], 3000, overflow="This model's maximum context length is 3,000 tokens.")

    await run(model, session=long_chat())

    assert model.overflows == 1


async def test_a_large_file_that_is_not_text_does_not_count_as_text():
    model = Narrow(pages(3), 20_000, declares=True)

    events = await run(model, attachments=[File(b"\xff" * 900_000, "application/pdf")])

    assert not any(event.type == "compaction" for event in events)


async def test_a_long_first_request_gives_way_before_the_newest_results():
    model, session = Narrow(pages(1, size=20) * 3, 100_000, chars_per_token=3), Session()
    for prompt in ("Long. " * 3000, "Second."):
        await Agent(model, tools=[page]).run(prompt, session=session)

    await Agent(model, tools=[page], settings=ModelSettings(context_size=6000)).run("Third.", session=session)

    first, last = (request.messages for request in model.requests[-2:])
    assert len(first[0].text) < 4000 and "first request:\nLong." in first[0].text and first[0].text.endswith("Second.")
    assert last[: len(first)] == first and last[-1].text == page(0, 20)


@pytest.mark.parametrize(("length", "is_kept"), [(1500, True), (6500, False)])
async def test_a_loaded_skill_stays_whole_if_there_is_room(length, is_kept):
    body = "a" * (length // 2) + " Never round. " + "b" * (length // 2)

    def skill() -> str:
        """Load a skill."""
        return body

    model = Narrow([[call("skill")], *pages(25)], 2500, declares=True)

    result = await Agent(model, tools=[skill, page], limits=Limits(max_steps=40)).run(TASK)

    seen = ["".join(message.text for message in request.messages).count(body) for request in model.requests[1:]]
    assert result.text == "done" and model.summarised
    assert set(seen) == {1} if is_kept else seen[-1] == 0
