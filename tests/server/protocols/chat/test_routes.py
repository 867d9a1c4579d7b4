import openai
import pytest

from ferrule import Agent
from ferrule.testing import ScriptedModel
from tests.server.gateway.support import HI, client_of


async def test_agents_and_the_operators_model_are_listed(serve):
    client = client_of(await serve(Agent(ScriptedModel([]))))

    assert [model.id async for model in client.models.list()] == ["ferrule", "scripted"]
    assert (await client.models.retrieve("ferrule")).owned_by == "ferrule"
    for name in ("nobody", "ollama:qwen3", "local:some/file.gguf"):
        with pytest.raises(openai.NotFoundError, match="name an agent: ferrule"):
            await client.chat.completions.create(model=name, messages=HI, stream=True)
