"""`Limits(max_cost=)`. A reply of the loopback server has 10 tokens in and 5 out, which cost $0.0006 on gpt-4."""

import pytest

from ferrule import Agent, Answer, ApprovalPending, ConfigError, LimitError, Limits, Usage
from ferrule.models import Finish
from ferrule.support.home import home
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, calls, ferrule, save, says


class Priced(ScriptedModel):
    def cost_of(self, usage):
        return usage.total_tokens / 100


def dollar_steps():
    return Priced([call("add", a=number, b=1), Finish(usage=Usage(100, requests=1))] for number in range(9))


@pytest.mark.parametrize("is_counted", [True, False])
def test_a_run_stops_at_its_price_whether_or_not_the_server_counts_tokens(server, is_counted):
    save(home() / "config.yaml", f"providers: {{gate: {{url: '{server.url}', prices: openai}}}}")
    server.replies += [calls("calculate", text=f"{number} + 1") for number in range(9)]
    for reply in server.replies if is_counted else ():
        reply.pieces.insert(-1, says().pieces[-2])

    done = ferrule("run", "-m", "gate:gpt-4", "-t", "calculate", "--limit", "max_cost=0.001", "Go.")

    assert "and its limit is $0.001. Raise max_cost" in done.stderr
    assert (done.returncode, len(server.bodies)) == (1, 2 if is_counted else 1)


@pytest.mark.parametrize("model", ["openai:m", ["openai:m", Priced([])]])
async def test_an_unknown_price_is_refused_before_any_request(server, model):
    with pytest.raises(ConfigError, match=r"the price of openai:m.* is unknown\. Use token_budget"):
        await Agent(model).run("Go.", limits=Limits(max_cost=1))

    assert not server.bodies


async def test_a_members_requests_count():
    member = Agent(model := dollar_steps(), name="member", tools=[add])
    lead = Agent(ScriptedModel([call("member", instruction="Add."), "ok"]), tools=[member], limits=Limits(max_cost=2.5))

    with pytest.raises(LimitError, match=r"cost about \$3\.00, and its limit is \$2\.5\."):
        await lead.run("Go.")
    assert len(model.requests) == 3


async def test_an_approval_does_not_renew_it():
    agent = Agent(dollar_steps(), tools=[add], ask=["add"], approve=lambda _: Answer.LATER, limits=Limits(max_cost=1))
    with pytest.raises(ApprovalPending) as waiting:
        await agent.run("Go.")

    with pytest.raises(LimitError, match="max_cost"):
        await agent.resume(waiting.value.session, approve=lambda _: True)
