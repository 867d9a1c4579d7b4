"""What one run, or a copy of an agent, may change."""

import asyncio
import copy
import gc
import weakref
from dataclasses import dataclass, replace

import pytest

from ferrule import Agent, ConfigError, Context, LimitError, Limits, ModelSettings, Session, Toolset, load_agent, tool
from ferrule.support.home import home
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, save, says


@dataclass
class Total:
    total: int


class Connection(Toolset):
    closed = 0

    async def aclose(self):
        self.closed += 1


def names(request):
    return [one.name for one in request.tools]


async def test_concurrent_runs_never_see_each_others_options(tmp_path):
    agent = Agent(own := ScriptedModel(["plain"]), instructions="Be brief.", tools=[add])
    everyone = asyncio.Barrier(20)

    async def run(number):
        @tool(needs_approval=True)
        async def mine(context: Context) -> str:
            await everyone.wait()
            return f"{number} {context.workspace.name} {context.limits.retries}"

        model, asked = ScriptedModel([call("mine"), f'{{"total": {number}}}']), []
        result = await agent.run(
            "Go.",
            model=model,
            instructions=f"User {number}.",
            tools=[mine],
            output=Total,
            settings=ModelSettings(seed=number),
            limits=Limits(retries=number),
            workspace=tmp_path / f"w{number}",
            approve=lambda question: asked.append(question.name) or True,
        )
        assert (result.output, result.tool_results[0].text) == (Total(number), f"{number} w{number} {number}")
        assert model.requests[1].instructions.startswith(f"Be brief.\n\nUser {number}.\n\nYour final")
        assert (names(model.requests[1]), model.requests[1].settings.seed, asked) == (["add", "mine"], number, ["mine"])

    await asyncio.gather(*map(run, range(20)))

    assert (await agent.run("Go.")).output is None
    assert (own.requests[0].instructions, names(own.requests[0])) == ("Be brief.", ["add"])


def test_settings_and_limits_are_laid_over_the_agents():
    model = ScriptedModel(["a", "b"])
    agent = Agent(model, settings=ModelSettings(seed=1, top_p=0.5), limits=Limits(max_steps=3, retries=0, max_depth=9))

    agent.run_sync("Go.", settings=ModelSettings(seed=2), limits=Limits(max_steps=50, tool_timeout=1))
    agent.run_sync("Go.", limits=copy.deepcopy(Limits(tool_timeout=1)))

    assert model.requests[0].settings == ModelSettings(seed=2, top_p=0.5)
    assert model.requests[0].limits == Limits(max_steps=50, retries=0, max_depth=9, tool_timeout=1)
    assert model.requests[1].limits == Limits(max_steps=3, retries=0, max_depth=9, tool_timeout=1)


async def test_a_run_is_resumed_with_its_options():
    agent, model = Agent(ScriptedModel([])), ScriptedModel([call("add", a=1, b=2), "3"])
    with pytest.raises(LimitError) as stopped:
        await agent.run("Go.", model=model, tools=[add], limits=Limits(max_steps=1))

    assert (await agent.resume(stopped.value.session, model=model, tools=[add], output=int)).output == 3


async def test_a_runs_tools_are_under_the_agents_rules():
    model = ScriptedModel([call("add", a=1, b=2), "No."])

    result = await Agent(model, deny=["add"]).run("Go.", tools=[add, "calculate"])

    assert (names(model.requests[0]), result.tool_results[0].ok) == (["calculate"], False)


async def test_file_tools_work_in_the_runs_workspace_and_not_in_anothers(tmp_path):
    for user in ("ann", "bob"):
        save(tmp_path / user / "note.txt", f"of {user}")
    agent = Agent(tools=["read_file"], workspace=tmp_path / "ann")
    model = ScriptedModel([[call("read_file", path="note.txt"), call("read_file", path="../ann/note.txt")], "ok"])

    own, others = (await agent.run("Go.", model=model, workspace=tmp_path / "bob")).tool_results

    assert ("of bob" in own.text, others.ok, "of ann" in others.text) == (True, False, False)


async def test_a_name_is_opened_once_for_all_runs_and_copies(server, tmp_path):
    file = save(
        tmp_path / "count.py",
        "seen = []\ndef count() -> int:\n    'Count.'\n    seen.append(1)\n    return len(seen)\n",
    )
    server.fallback = lambda path: says("ok")
    async with Agent(ScriptedModel([])) as agent:
        counts = [
            (await one.run("Go.", model=ScriptedModel([call("count"), "ok"]), tools=[file])).tool_results[0].text
            for one in (agent, agent, agent.replace(tools=[str(file)]))
        ]
        await agent.run("Go.", model="openai:other")

        assert (counts, server.bodies[0]["model"]) == (["1", "2", "3"], "other")
        assert agent.replace(model="openai:other").model is agent.replace(model="openai:other").model


async def test_a_copy_changes_only_what_it_is_given_and_closes_only_its_own():
    shared, own, model = Connection("shared"), Connection("own"), ScriptedModel(["1", "text", "2"])
    agent = Agent(model, instructions="One.", tools=[add, shared], output=int, max_steps=7)

    async with agent.replace(instructions="Two.", deny=["add"]) as strict:
        assert (await strict.run("Go.")).output == 1
    async with agent.replace(tools=[shared, own, "calculate"], output=None) as other:
        assert (await other.run("Go.")).output is None
    assert (shared.closed, own.closed) == (0, 1)
    async with agent:
        await agent.run("Go.")

    seen = [(one.instructions[:4], names(one), one.limits.max_steps) for one in model.requests]
    assert (seen, shared.closed) == ([("Two.", [], 7), ("One.", ["calculate"], 7), ("One.", ["add"], 7)], 1)


async def test_a_copy_leaves_shared_members_and_listed_models_open():
    class Closing(ScriptedModel):
        async def aclose(self):
            closed.append(self)

    closed, connection = [], Connection("shared")
    shared, own = Closing([call("clerk", instruction="Go."), "Filed.", "ok"]), Closing([])
    clerk = Agent(name="clerk", tools=[connection])

    async with Agent(shared, tools=[clerk]).replace(model=[shared, own], tools=[clerk, add]) as other:
        assert (await other.run("Go.")).tool_results[0].text == "Filed."

    assert (closed, connection.closed) == ([own], 0)


def test_a_run_does_not_lift_the_agents_budget_by_leaving_it_out():
    model = ScriptedModel(["ok"])

    Agent(model, limits=Limits(token_budget=900)).run_sync("Go.", limits=replace(Limits(), retries=1))

    assert (model.requests[0].limits.token_budget, model.requests[0].limits.retries) == (900, 1)


async def test_instructions_are_asked_once_for_a_run():
    asked = []

    def of_user(context):
        asked.append(context.deps)
        return f"The user is {context.deps}."

    async def of_state(context):
        return context.state.get("topic")

    model, session = ScriptedModel([call("add", a=1, b=2), "3", "Hi"]), Session()
    agent = Agent(model, instructions=["Be brief.", of_user], tools=[add])
    await agent.run("Go.", deps="Ann", instructions=of_state)
    session.state["topic"] = "Teapots."
    await agent.run("Go.", deps="Bob", instructions=of_state, session=session)

    assert [one.instructions for one in model.requests] == [
        *["Be brief.\n\nThe user is Ann."] * 2,
        "Be brief.\n\nThe user is Bob.\n\nTeapots.",
    ]
    assert asked == ["Ann", "Bob"]


async def test_an_instructions_function_adds_to_an_agent_file():
    save(home() / "agents/clerk.md", "---\ndescription: Files things.\ntools: []\n---\nBe tidy.")
    model = ScriptedModel(["ok"])

    await load_agent("clerk", model=model, instructions=lambda context: context.deps).run("Go.", deps="For Ann.")

    assert model.requests[0].instructions.startswith("Be tidy.\n\nFor Ann.")


async def test_failed_instructions_leave_the_session_as_it_was():
    agent, session = Agent(ScriptedModel(["ok"]), instructions=lambda context: context.deps["name"]), Session()
    with pytest.raises(KeyError):
        await agent.run("One.", session=session, deps={})
    await agent.run("Two.", session=session, deps={"name": "Ann"})

    assert [message.text for message in session.messages] == ["Two.", "ok"]


async def test_a_finished_run_does_not_keep_its_deps():
    agent, deps = Agent(ScriptedModel(["ok"]), instructions=lambda context: "Hi."), Total(1)
    await agent.run("Go.", deps=deps)
    kept = weakref.ref(deps)
    del deps
    gc.collect()

    assert kept() is None


@pytest.mark.parametrize(
    ("options", "kind", "said"),
    [
        ({"mode": "full"}, TypeError, "A run takes no mode=. It can change: approve,"),
        ({"workspace": ""}, ConfigError, "workspace is empty"),
        ({"model": 4}, ConfigError, "model must be a name"),
        ({"tools": add}, ConfigError, "tools must be a list"),
        ({"tools": [tool(lambda: 1, name="add")]}, ConfigError, "has a tool named add already"),
        ({"settings": {"seed": 1}}, ConfigError, "settings must be a ModelSettings, not dict"),
        ({"instructions": 4}, ConfigError, "instructions must be text or a function"),
        ({"instructions": lambda context: 4}, ConfigError, "must return text, not int"),
    ],
)
async def test_a_wrong_option_names_the_remedy(options, kind, said):
    with pytest.raises(kind, match=said):
        await Agent(ScriptedModel([]), tools=[add]).run("Go.", **options)
