import openai

HI = [{"role": "user", "content": "Hi."}]


def client_of(served):
    return openai.AsyncOpenAI(
        base_url=f"{served.url}/v1", api_key=served.token, max_retries=0, http_client=served.client
    )


async def streamed(client, **request):
    """The completion as the SDK puts it together from the chunks."""
    async with client.chat.completions.stream(**request) as stream:
        return await stream.get_final_completion()
