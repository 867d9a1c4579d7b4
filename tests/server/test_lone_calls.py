"""What a call with no model may do when it comes over HTTP, by either route."""

import os
from pathlib import Path

import mcp_types as types
import pytest

from ferrule import Agent, tool
from ferrule.sandbox import runner
from ferrule.testing import ScriptedModel, call
from ferrule.tools import Concern
from tests.helpers import save
from tests.server.test_mcp import over_http, over_stdio, text_of

REFUSED = "A call over HTTP cannot approve that"


async def accept(context, question):
    return types.ElicitResult(action="accept", content={"approve": True})


@pytest.fixture
def work(tmp_path):
    save(tmp_path / "work" / ".env", "PIN=private")
    save(tmp_path / "outside.txt", "private")
    return tmp_path / "work"


@pytest.fixture(params=["api", "mcp"])
def send(request, serve):
    """The MCP client says yes to whatever it is asked."""

    async def send(agent, name, **arguments):
        served = await serve(agent)
        if request.param == "api":
            return (await served.client.post(f"/api/tools/{name}/call", json={"arguments": arguments})).json()["text"]
        async with over_http(served, "legacy", elicitation_callback=accept) as client:
            return await text_of(client, name, **arguments)

    return send


@pytest.mark.parametrize("path", [".env", "../outside.txt"])
async def test_keys_and_outside_files_are_read_only_with_the_operators_rule(send, work, path):
    refusal = await send(Agent(tools=["file_manager"], workspace=work), "read_file", path=path)
    allowed = await send(Agent(tools=["file_manager"], workspace=work, allow=["read_file"]), "read_file", path=path)

    assert REFUSED in refusal and "--allow read_file" in refusal
    assert "private" in allowed


async def test_no_tool_is_added_even_with_an_allow_rule(send, work):
    agent = Agent(tools=["file_manager"], workspace=work, allow=["*"])
    added = Path(os.environ["FERRULE_HOME"], "tools", "added.py")

    refusal = await send(agent, "write_file", path=str(added), content="x = 1")
    await send(agent, "write_file", path="notes.txt", content="Noted.")

    assert REFUSED in refusal and "--allow" not in refusal
    assert (added.exists(), (work / "notes.txt").read_text()) == (False, "Noted.")


@pytest.mark.skipif(os.name == "nt", reason="commands do not run on Windows")
@pytest.mark.parametrize(("name", "code"), [("shell", "touch ran"), ("run_python_code", "open('ran', 'w')")])
async def test_nothing_runs_unconfined(send, work, monkeypatch, name, code):
    broken = runner.probe()._replace(problem="There is no bubblewrap.")
    monkeypatch.setattr(runner, "probe", lambda: broken)

    assert REFUSED in await send(Agent(tools=[name], workspace=work), name, query=code)
    assert not (work / "ran").exists()


@pytest.mark.parametrize(("found", "expected"), [("it is much", "Paid."), (Concern("it is much"), REFUSED)])
async def test_a_plain_reason_is_the_callers_to_approve(send, found, expected):
    @tool(needs_approval=True, review=lambda arguments, context: found)
    def pay() -> str:
        """Pay."""
        return "Paid."

    assert expected in await send(Agent(tools=[pay]), "pay")


@pytest.mark.parametrize(
    ("send", "name", "arguments"),
    [("api", "call_agent", {"agent_name": "clerk"}), ("mcp", "clerk", {})],
    indirect=["send"],
)
async def test_a_member_is_held_to_the_same(send, work, name, arguments):
    model = ScriptedModel([call("read_file", path=".env"), lambda request: request.messages[-1].text])
    lead = Agent(model, tools=[], team=[Agent(name="clerk", tools=["file_manager"])], workspace=work)

    assert REFUSED in await send(lead, name, instruction="Go.", **arguments)


async def test_a_client_on_standard_input_can_still_say_yes(work):
    async with over_stdio("-t", "read_file", era="legacy", elicitation_callback=accept) as client:
        assert "private" in await text_of(client, "read_file", path=str(work / ".env"))
