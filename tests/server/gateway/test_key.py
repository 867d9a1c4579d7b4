"""The gateway key reaches the models, and no agent."""

import openai
import pytest

from ferrule import Agent, ModelError
from ferrule.testing import ScriptedModel
from tests.helpers import says
from tests.server.gateway.support import HI, client_of
from tests.server.support import GATEWAY_KEY


@pytest.fixture
def limited(client):
    return client.with_options(api_key=GATEWAY_KEY)


async def test_it_gets_a_models_answer(limited, server):
    server.replies += [says("Hello.")]

    reply = await limited.chat.completions.create(model="openai:m", messages=HI)

    assert reply.choices[0].message.content == "Hello."


@pytest.mark.parametrize("stream", [False, True])
async def test_it_runs_no_agent(limited, server, stream):
    with pytest.raises(openai.PermissionDeniedError, match="FERRULE_TOKEN"):
        await limited.chat.completions.create(model="ferrule", messages=HI, stream=stream)

    assert not server.bodies


async def test_it_is_shown_no_agent(client, limited):
    assert [one.id async for one in client.models.list()] == ["ferrule", "openai:default"]
    assert [one.id async for one in limited.models.list()] == ["openai:default"]
    with pytest.raises(openai.PermissionDeniedError):
        await limited.models.retrieve("ferrule")
    with pytest.raises(openai.NotFoundError) as refused:
        await limited.chat.completions.create(model="groq:unknown", messages=HI)
    assert "ferrule" not in str(refused.value)


async def test_it_is_hidden_in_errors(serve):
    client = client_of(await serve(Agent(ScriptedModel([ModelError(f"Saw {GATEWAY_KEY}.", "request")]))))

    with pytest.raises(openai.BadRequestError, match=r"Saw \[hidden\]"):
        await client.chat.completions.create(model="ferrule", messages=HI)
