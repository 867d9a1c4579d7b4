import openai
import pytest

from ferrule import Agent, ModelSettings
from ferrule.testing import ScriptedModel
from tests.server.gateway.support import HI, client_of


async def test_agents_and_the_operators_model_are_listed(serve):
    client = client_of(await serve(Agent(ScriptedModel([]))))

    assert [model.id async for model in client.models.list()] == ["ferrule", "scripted"]
    assert (await client.models.retrieve("ferrule")).owned_by == "ferrule"
    for name in ("ollama:qwen3", "local:some/file.gguf"):
        with pytest.raises(openai.NotFoundError, match="name an agent: ferrule"):
            await client.chat.completions.create(model=name, messages=HI, stream=True)


@pytest.mark.parametrize("name", ["claude-haiku-4-5", "m", "qwen3:8b", "some/file.gguf"])
async def test_any_other_name_means_the_servers_model_and_the_reply_says_so(serve, name):
    client = client_of(await serve(Agent(ScriptedModel(["Hi.", "Hi."]), settings=ModelSettings(context_size=4096))))

    whole = await client.chat.completions.create(model=name, messages=HI)
    chunks = await client.chat.completions.create(model=name, messages=HI, stream=True)

    assert {whole.model, *[chunk.model async for chunk in chunks]} == {"scripted"}
    card = await client.models.retrieve(name)
    assert (card.id, card.context_length) == ("scripted", 4096)
