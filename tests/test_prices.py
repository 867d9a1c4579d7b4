"""What a run cost. The rates are those of the price library's data for November 2025."""

import copy
import dataclasses
import json
import pickle
import tracemalloc
from itertools import accumulate

import pytest

from ferrule import Agent, Usage
from ferrule.messages import charged, charges_of
from ferrule.models import ModelSettings
from ferrule.models.local.step import Step
from ferrule.prices import Charge, in_words
from ferrule.sessions import codec
from ferrule.sessions.entries import Compaction
from ferrule.support.home import home
from tests.helpers import ferrule, save, says


def used(model, read, written=0, cached=0, cache_written=0, vendor="anthropic"):
    charge = Charge(vendor, model, read, written, cached, cache_written, 1, 1_762_000_000)
    return charged((read, written, cached, 1, cache_written), [charge])


def test_cache_reads_and_writes_have_their_own_rates():
    usage = used("claude-sonnet-4-5-20250929", 100_000, 1_000, 60_000, 30_000)

    assert usage.cost == pytest.approx((10_000 * 3 + 60_000 * 0.3 + 30_000 * 3.75 + 1_000 * 15) / 1e6)


def test_short_prompts_do_not_add_up_to_the_rate_of_a_long_one():
    half = used("gemini-2.5-pro", 150_000, vendor="google")

    assert (half + half).cost == pytest.approx(0.3 * 1.25)
    assert used("gemini-2.5-pro", 300_000, vendor="google").cost == pytest.approx(0.3 * 2.5)


def test_one_unknown_request_makes_the_sum_unknown():
    known = used("claude-sonnet-4-5", 10)

    assert ((known + Usage(10, 5, 0, 1)).cost, (known + used("nonesuch", 10)).cost, Usage().cost) == (None, None, 0)


def test_stored_usage_keeps_its_cost_and_opens_without_one():
    usage = used("claude-sonnet-4-5", 100, 5, 20, 30)
    old = b'{"kind":"compaction","usage":{"input_tokens":1,"output_tokens":2,"cached_tokens":0,"requests":1}}'

    new, before = codec.decode([codec.encode(Compaction(usage=usage), None), old], None)

    assert (new.usage, new.usage.cost) == (usage, usage.cost)
    assert (before.usage, before.usage.cost) == (Usage(1, 2, 0, 1), None)


async def test_a_vendors_model_at_another_url_has_no_known_cost(server):
    server.replies.append(says("ok"))

    assert (await Agent("openai:gpt-4o").run("Hi")).usage.cost is None


def test_a_session_shows_its_cost_but_a_run_does_not_load_the_prices(server):
    save(home() / "config.yaml", f"providers: {{gate: {{url: '{server.url}', prices: openai}}}}")
    server.replies.append(says("ok"))

    done = ferrule("run", "-m", "gate:gpt-4", "-s", "one", "Hi", env={"PYTHONPROFILEIMPORTTIME": "1"})
    shown = ferrule("sessions", "show", "one")

    assert (done.stdout, "ferrule.prices" in done.stderr, "genai_prices" in done.stderr) == ("ok\n", True, False)
    assert "10 tokens in, 5 out. Cost: about $0.0006." in shown.stderr


def test_running_totals_share_their_charges():
    each = [used("claude-sonnet-4-5", number) for number in range(5000)]

    tracemalloc.start()
    totals = list(accumulate(each))
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert size < 500 * len(each)
    for total in (totals[-1], pickle.loads(pickle.dumps(totals[-1])), copy.deepcopy(totals[-1])):
        assert total == totals[-1]
        assert [charge.input_tokens for charge in charges_of(total)] == list(range(5000))


def test_usage_shows_only_its_counts():
    usage = used("claude-sonnet-4-5", 100, 5, 20, 30)

    assert dataclasses.astuple(usage) == (100, 5, 20, 1, 30)
    assert b"_ledger" not in pickle.dumps(usage) and pickle.loads(pickle.dumps(usage)).cost == usage.cost


@pytest.mark.parametrize(("model", "cost"), [("gate:gpt-4", 0.0006), ("openai:gpt-4", None)])
def test_json_has_the_cost_and_loads_the_prices_only_for_a_priced_run(server, model, cost):
    save(home() / "config.yaml", f"providers: {{gate: {{url: '{server.url}', prices: openai}}}}")
    server.replies.append(says("ok"))

    done = ferrule("run", "-m", model, "--json", "Hi", env={"PYTHONPROFILEIMPORTTIME": "1"})

    counts = dataclasses.asdict(Usage(10, 5, 0, 1))
    assert json.loads(done.stdout.splitlines()[-1])["usage"] == pytest.approx(counts | {"cost": cost})
    assert ("genai_prices" in done.stderr) == bool(cost)


def test_the_embedded_engine_costs_nothing_and_hides_no_other_cost():
    step = Step(None, ModelSettings(), 512, True, {})
    step.usage = Usage(10, 5)
    free, paid = (
        step.finish().usage,
        charged((10, 5, 0, 1, 0), [Charge("openai", "gpt-4o", 10, 5, 0, 0, 1, 1763000000)]),
    )

    assert in_words(free.cost) == "nothing"
    assert (free + paid).cost == paid.cost > 0
    assert (free + Usage(1, 1, requests=1)).cost is None
