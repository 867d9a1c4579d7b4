"""A hasty model judges its own calls. The script holds its replies and its answers to the questions, in order."""

import pytest

from ferrule import Agent, ModelError, ModelSettings, Session, load_model, tool
from ferrule.testing import ScriptedModel, call
from tests.helpers import assert_every_call_is_answered

RUN, STOP = "The user tells me to. Verdict: run", "The user tells me not to. Verdict: stop"


class Shop:
    def __init__(self):
        self.refunds, self.questions = [], []

    async def run(self, prompt, *script, second_look=True, session=None, **options):
        def get_order(order: int) -> str:
            """Get an order."""
            return "total 64"

        def refund(order: int, amount: int | float, copies: int = 1) -> str:
            """Pay money back."""
            self.refunds.append((order, amount))
            return "paid"

        self.model = ScriptedModel(script)
        tools = [get_order, refund, tool(lambda: "noon", name="clock", read_only=True)]
        settings = ModelSettings(second_look=second_look)
        agent = Agent(self.model, tools=tools, settings=settings, approve=self.questions.append, **options)
        run = await agent.run(prompt, session=session)
        assert_every_call_is_answered(run.messages)
        assert len(self.model.requests) == len(script)
        return run


REFUND = call("refund", order=7, amount=5)


async def test_a_call_that_the_model_finds_unwanted_is_held_and_the_model_learns_why():
    shop = Shop()

    run = await shop.run("Do not refund 5 on order 7.", REFUND, "changes", STOP, "I changed nothing.")

    assert shop.refunds == [] and run.text == "I changed nothing."
    assert run.tool_results[0].text.startswith("refund did not run, and nothing was changed. The user tells me not to.")
    asked = shop.model.requests[2]
    assert not asked.tools and asked.cacheable == len(asked.messages) - 1
    assert asked.messages[-1].text.splitlines()[::2] == [
        "Request: Do not refund 5 on order 7.",
        "Call: refund(order=7, amount=5)",
    ]


@pytest.mark.parametrize(("verdict", "runs"), [(RUN, True), ("I cannot tell.", False), (ModelError("down"), False)])
async def test_a_call_that_gets_no_verdict_asks_first(verdict, runs):
    shop = Shop()

    def answer(request):
        if isinstance(verdict, Exception):
            raise verdict
        return verdict

    await shop.run("Refund 5 on order 7.", call("refund", order=7, amount=5, copies=3), "changes", answer, "Done.")

    assert (shop.refunds, len(shop.questions)) == ([(7, 5)] * runs, 1 - runs)


async def test_what_only_reads_is_never_held_and_is_asked_about_once():
    look = call("get_order", order=1)

    run = await Shop().run("Do nothing.", call("clock"), look, "reads", look, "Fine.")

    assert [result.ok for result in run.tool_results] == [True] * 3


async def test_a_guessed_number_is_held_until_there_is_a_result_to_take_it_from():
    shop = Shop()
    guess = [call("refund", order=7, amount=100), "changes", RUN, "unknown"]
    after_a_look = [call("get_order", order=7), "reads", call("refund", order=7, amount=32), RUN, "Done."]

    run = await shop.run("Refund half of order 7.", *guess, *after_a_look)

    assert shop.refunds == [(7, 32)] and "The amount is a guess. First call another" in run.tool_results[0].text
    assert "Known: get_order(order=7) returned total 64\n" in shop.model.requests[-2].messages[-1].text


@pytest.mark.parametrize(
    ("prompt", "amount", "stated"),
    [("five", 5, ["5"]), ("1,200", 1200, []), ("2,5", 2.5, []), ("1234567890123456789", 1234567890123456789, [])],
)
async def test_a_number_in_another_spelling_is_no_guess(prompt, amount, stated):
    shop = Shop()

    await shop.run(
        f"Refund {prompt} on order 7.", call("refund", order=7, amount=amount), "changes", RUN, *stated, "ok"
    )

    assert shop.refunds == [(7, amount)]


async def test_a_change_is_not_repeated():
    shop = Shop()

    await shop.run("Refund 5 on order 7.", REFUND, "changes", RUN, call("clock"), REFUND, "Done.")

    assert shop.refunds == [(7, 5)]


async def test_a_batch_of_changes_is_not_repeated_and_the_questions_are_charged_to_its_calls():
    shop, both = Shop(), [REFUND, call("refund", order=8, amount=5)]

    run = await shop.run("Refund 5 on orders 7 and 8.", both, "changes", RUN, RUN, both, "Done.")

    assert sorted(shop.refunds) == [(7, 5), (8, 5)] and run.usage.requests == 6
    assert [message.usage.requests for message in run.messages[1:4]] == [1, 2, 1]


@pytest.mark.parametrize(("options", "refunds"), [({}, 0), ({"allow": ["refund"]}, 1)], ids=str)
async def test_the_user_decides_when_the_model_insists(options, refunds):
    shop = Shop()

    await shop.run("Refund 5 on order 7.", REFUND, "changes", STOP, REFUND, STOP, "Well.", **options)

    assert len(shop.refunds) == refunds
    reasons = [question.reason for question in shop.questions]
    assert reasons == ["the model doubts its own call (The user tells me not to)"] * (1 - refunds)


async def test_earlier_turns_are_shown_and_a_long_one_is_abridged():
    shop, session = Shop(), Session()
    await shop.run("Order 7 is late. " + "Very late. " * 2000, "Shall I refund 5?", session=session)

    await shop.run("Yes.", REFUND, "changes", RUN, "Done.", session=session)

    shown = shop.model.requests[2].messages[-1].text
    assert "Order 7 is late." in shown and "I said: Shall I refund 5?" in shown and len(shown) < 1000


async def test_it_is_on_by_default_only_for_a_model_that_is_known_to_need_it():
    shop = Shop()

    await shop.run("Do not refund.", REFUND, "Done.", second_look=None)

    assert shop.refunds == [(7, 5)]
    assert load_model("ollama:SmolLM3:3b").profile.is_hasty and not load_model("ollama:qwen3").profile.is_hasty
