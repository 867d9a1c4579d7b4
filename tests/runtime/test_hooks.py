import os

import pytest

from ferrule import Agent, ConfigError, Context, Hooks, Session, ToolError
from ferrule.testing import ScriptedModel, call
from tests.helpers import add


def noting(name, seen):
    async def around_run(events, context):
        seen.append(f"{name} run of {context.agent}")
        async for event in events:
            yield event

    def around_request(model, request, context):
        seen.append(f"{name} request")
        return model.stream(request)

    async def around_call(proceed, made, context):
        seen.append(f"{name} enters {made.name}")
        value = await proceed()
        seen.append(f"{name} leaves {made.name}")
        return value

    return Hooks(around_run=around_run, around_request=around_request, around_call=around_call)


async def test_the_last_hooks_are_the_outermost():
    seen, agent = [], Agent(ScriptedModel([call("add", a=2, b=3), "5"]), tools=[add], name="adder")
    agent = agent.replace(hooks=[noting("inner", seen), noting("outer", seen)])

    assert (await agent.run("Add.")).text == "5"
    assert seen == [
        *("outer run of adder", "inner run of adder", "outer request", "inner request"),
        *("outer enters add", "inner enters add", "inner leaves add", "outer leaves add"),
        *("outer request", "inner request"),
    ]


async def test_a_call_that_is_refused_reaches_no_hook_around_calls():
    seen, agent = [], Agent(ScriptedModel([call("add", a=2, b=3), "No."]), tools=[add], deny=["add"])
    agent = agent.replace(hooks=[noting("only", seen)])

    assert not (await agent.run("Add.")).tool_results[0].ok
    assert seen == ["only run of agent", "only request", "only request"]


async def test_a_subclass_can_try_a_call_again_and_sees_its_teams_requests_and_calls():
    class Patient(Hooks):
        def __init__(self):
            self.billed = []

        def around_request(self, model, request, context):
            self.billed.append((context.deps, context.agent))
            return model.stream(request)

        async def around_call(self, proceed, made, context):
            try:
                return await proceed()
            except ConnectionError:
                return await proceed()

    faults = [ConnectionError()]

    async def flaky(context: Context) -> str:
        if faults:
            raise faults.pop()
        return await context.ask("Well?")

    member = Agent(ScriptedModel([call("flaky"), "Well.", lambda request: request.messages[-1].text]), tools=[flaky])
    lead = Agent(ScriptedModel([call("agent", instruction="Go."), "ok"]), tools=[member], name="lead")

    result = await lead.replace(hooks=[hooks := Patient()]).run("Go.", deps="Ann")

    assert result.tool_results[0].text == "Well."
    assert hooks.billed == [("Ann", name) for name in ("lead", "agent", "agent", "agent", "lead")]


async def test_a_hook_that_ends_the_run_cancels_its_calls_and_frees_the_session():
    async def guard(events, context):
        async for event in events:
            if event.type == "tool_call":
                if context.deps:
                    raise context.deps
                return
            yield event

    agent = Agent(ScriptedModel([call("add", a=2, b=3)] * 2), tools=[add], hooks=[Hooks(around_run=guard)])
    with pytest.raises(PermissionError):
        await agent.run("Add.", session=(session := Session()), deps=PermissionError())
    with pytest.raises(ConfigError, match="did not pass on the run's done event"):
        await agent.run("Add.", session=session)

    assert [one.text for one in session.messages if one.role == "tool"] == [
        "add did not run: the run was cancelled."
    ] * 2


async def test_a_crash_is_logged_with_its_traceback_but_not_its_keys_nor_a_tools_own_refusal(caplog, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "abc123def456ghi789")

    def fail(kind: str) -> None:
        raise {"crash": KeyError("teapot"), "leak": OSError(os.environ["SHOP_API_KEY"]), "own": ToolError("No.")}[kind]

    for kind in ("crash", "leak", "own"):
        await Agent(ScriptedModel([]), tools=[fail]).call_tool("fail", {"kind": kind})

    assert [record.levelname for record in caplog.records] == ["ERROR", "ERROR"]
    assert (caplog.records[0].exc_info[0], caplog.text.count(", in fail\n")) == (KeyError, 2)
    assert "abc123" not in caplog.text
