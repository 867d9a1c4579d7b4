from ferrule import Agent, Hooks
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
