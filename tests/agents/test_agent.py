from unittest import mock

from ferrule import Agent, Context
from ferrule.testing import ScriptedModel, call


async def test_a_run_uses_the_attributes_as_they_are_when_it_begins(tmp_path):
    def where(context: Context) -> str:
        """Name the workspace."""
        return str(context.workspace)

    agent = Agent(ScriptedModel(["Its own."]), tools=[where])
    agent.workspace, agent.instructions = tmp_path, "Be brief."

    with mock.patch.object(agent, "model", fake := ScriptedModel([call("where"), "A fake."])):
        assert (await agent.run("Go.")).tool_results[0].text == str(tmp_path)

    assert fake.requests[0].instructions == "Be brief."
    assert (await agent.run("Go.")).text == "Its own."
