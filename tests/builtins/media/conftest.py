import pytest

from ferrule import Agent
from ferrule.builtins import Surroundings
from ferrule.builtins.media import Media
from ferrule.testing import ScriptedModel
from tests.builtins.replay import replaying


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def service():
    with replaying() as server:
        yield server


@pytest.fixture
def use(work, service):
    """Make one call, in which the model gives `replies`. The model and the user's questions stay on `use`."""

    async def use(step, *replies, attachments=(), allow=False, mode="auto", **settings):
        media = Media(Surroundings({"url": service.url, "api_key": "media-key-0123456789"} | settings))
        use.model, use.asked = ScriptedModel([step, *replies, "Done."]), []
        approve = lambda question: use.asked.append(question.reason) or allow  # noqa: E731
        agent = Agent(use.model, tools=[media], workspace=work, approve=approve, mode=mode)
        return (await agent.run("Go.", attachments=attachments)).tool_results[0]

    return use
