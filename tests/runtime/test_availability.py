"""Tools and toolsets that depend on who runs them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import pytest

from ferrule import Agent, Answer, ApprovalPending, Context, SchemaError, Tool, Toolset, tool
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, events_of

if TYPE_CHECKING:
    from decimal import Decimal


def offered(model):
    return [[one.name for one in request.tools] for request in model.requests]


def wipe() -> str:
    return "wiped"


async def is_admin(context):
    return context.deps == "admin"


@pytest.mark.parametrize("available", [is_admin, lambda context: context.deps == "admin"])
async def test_a_tool_is_neither_offered_nor_run_for_another_user(available):
    model = ScriptedModel([call("wipe"), "ok"] * 2)
    agent = Agent(model, tools=[add, tool(wipe, available=available)])

    guest, admin = [(await agent.run("Go.", deps=user)).tool_results[0] for user in ("guest", "admin")]

    assert (guest.text, admin.text) == ('There is no tool named "wipe". Call one of: add.', "wiped")
    assert offered(model)[::2] == [["add"], ["add", "wipe"]]
    assert [(await agent.call_tool("wipe", deps=user)).ok for user in ("guest", "admin")] == [False, True]
    assert [len(await agent.list_tools(deps=user)) for user in ("guest", "admin")] == [1, 2]


async def test_it_may_be_a_flag_or_take_nothing_and_a_failure_means_no(caplog):
    choices = {"off": False, "on": lambda: True, "none": lambda: None, "broken": lambda context: context.deps.admin}
    agent = Agent(ScriptedModel([]), tools=[tool(wipe, name=name, available=one) for name, one in choices.items()])

    assert [one.name for one in await agent.list_tools()] == ["on"]
    assert "broken is not offered" in caplog.text
    with pytest.raises(SchemaError, match="available must take the context, or nothing"):
        tool(wipe, available=lambda user, role: True)


async def test_a_tool_becomes_available_at_the_next_step():
    def log_in(context: Context) -> None:
        context.state["in"] = True

    model = ScriptedModel([call("log_in"), "ok"])
    await Agent(model, tools=[log_in, tool(wipe, available=lambda context: context.state.get("in"))]).run("Go.")

    assert offered(model) == [["log_in"], ["log_in", "wipe"]]


async def test_an_approved_call_does_not_run_once_its_user_has_lost_the_tool():
    tools = [tool(wipe, available=is_admin, needs_approval=True)]
    agent = Agent(ScriptedModel([call("wipe"), "ok"]), tools=tools, approve=lambda question: Answer.LATER)
    with pytest.raises(ApprovalPending) as waiting:
        await agent.run("Go.", deps="admin")
    waiting.value.session.answer(waiting.value.questions[0].id, True)

    assert not (await agent.resume(waiting.value.session, deps="guest")).tool_results[0].ok


async def test_tool_search_does_not_find_it():
    many = [tool(add, name=f"add_{number}") for number in range(5)]
    model = ScriptedModel([[call("search_tools", query="wipe"), call("call_tool", name="wipe")], "ok"])
    agent = Agent(model, tools=[*many, tool(wipe, available=is_admin)], tool_search=2)

    found, called = (await agent.run("wipe", deps="guest")).tool_results

    assert ("wipe" in found.text, called.ok, "wipe" in offered(model)[0]) == (False, False, False)


async def test_a_toolset_gives_each_run_its_own_and_one_that_fails_costs_only_itself():
    closed = []

    class Own(Toolset):
        async def aclose(self):
            closed.append(self.name)

    class Accounts(Toolset):
        async def for_run(self, context):
            return Own(context.deps.lower(), [Tool("whoami", function=lambda: context.deps)])

    model = ScriptedModel([call("whoami"), "ok", "ok"])
    agent = Agent(model, tools=[add, Accounts()])

    assert ((await agent.run("Go.", deps="Ann")).tool_results[0].text, closed) == ("Ann", ["ann"])
    assert "Accounts is unavailable: AttributeError" in (await events_of(agent))[0].text
    assert offered(model)[-1] == ["add"]


def test_a_typed_context_is_hidden_from_the_model_however_it_is_written():
    def one(first: Context[Decimal], second: Context[int] | None, third: Annotated[Context[int], "x"], n: int): ...

    assert list(tool(one).parameters["properties"]) == ["n"]
    assert Context[int](deps=3).deps == 3
