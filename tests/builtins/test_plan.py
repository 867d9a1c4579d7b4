from ferrule import Agent
from ferrule.builtins import Surroundings
from ferrule.builtins.plan import Plan
from ferrule.builtins.think import Think
from ferrule.testing import ScriptedModel, call


async def run(*script):
    tools = [Plan(Surroundings()), Think(Surroundings())]
    return await Agent(ScriptedModel([*script, "ok"]), tools=tools, mode="read_only").run("Go.")


async def test_the_result_is_the_checklist_and_the_session_keeps_the_last_valid_one():
    steps = [
        {"step": "Read", "status": "completed"},
        {"step": "Fix\n[x] it", "status": "in_progress"},
        {"step": "测试"},
    ]
    done = await run(
        call("update_plan", steps=[{"step": "Guess"}]),
        call("update_plan", todos=steps),
        call("update_plan", steps=[{"step": "Rest", "status": "someday"}]),
    )

    assert done.tool_results[1].text == "Plan: 1 of 3 done\n[x] Read\n[>] Fix [x] it\n[ ] 测试"
    assert "in_progress" in done.tool_results[2].text
    assert [one["status"] for one in done.session.state["plan"]] == ["completed", "in_progress", "pending"]


async def test_thinking_changes_nothing():
    done = await run(call("think", thought="Two and two."))

    assert (done.tool_results[0].text, done.session.state) == ("Noted.", {})
