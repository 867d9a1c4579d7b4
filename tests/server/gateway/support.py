"""The official client, and what it and the models say in these tests."""

import asyncio

import openai

from ferrule.events import TextEvent
from ferrule.models import Model
from tests.helpers import DONE, Reply, delta

HI = [{"role": "user", "content": "Hi."}]


def client_of(served):
    return openai.AsyncOpenAI(
        base_url=f"{served.url}/v1", api_key=served.token, max_retries=0, http_client=served.client
    )


async def streamed(client, **request):
    """The completion as the SDK puts it together from the chunks."""
    async with client.chat.completions.stream(**request) as stream:
        return await stream.get_final_completion()


def declared(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


ADD, PING = declared("add", a={"type": "integer"}, b={"type": "integer"}), declared("ping")
NAMED = {"type": "function", "function": {"name": "add"}}


def natively(*written, finish="tool_calls", **extra):
    fragments = [
        {"index": index, "id": "call_0", "function": {"name": name, "arguments": arguments}, **extra}
        for index, (name, arguments) in enumerate(written)
    ]
    return Reply([delta(tool_calls=fragments), delta(finish), DONE])


class Slow(Model):
    """Each part reaches the client before the next is made. A number is a wait."""

    name = "slow"

    def __init__(self, *parts):
        self.parts, self.began, self.ended = parts, asyncio.Event(), asyncio.Event()

    async def stream(self, request):
        self.began.set()
        try:
            for part in self.parts:
                if isinstance(part, Exception):
                    raise part
                if not isinstance(part, float):
                    yield TextEvent(part) if isinstance(part, str) else part
                await asyncio.sleep(part if isinstance(part, float) else 0.005)
        finally:
            self.ended.set()
