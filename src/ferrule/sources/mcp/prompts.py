"""A server's prompts, as plain data."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ferrule.messages import File

if TYPE_CHECKING:
    from mcp import Client


class Prompt(NamedTuple):
    name: str
    description: str
    arguments: dict[str, bool]
    """Whether each is required."""


async def list_prompts(client: Client) -> list[Prompt]:
    from ferrule.sources.mcp.listing import pages

    found = await pages(client.list_prompts) if client.server_capabilities.prompts else []
    return [
        Prompt(one.name, one.description or one.title or "", {a.name: bool(a.required) for a in one.arguments or ()})
        for page in found
        for one in page.prompts
    ]


async def fill_prompt(name: str, arguments: dict[str, str], client: Client) -> tuple[str, list[File]]:
    """As one message of the user's. A server's sample answers are quoted in it, since the model never gave them."""
    from ferrule.sources.mcp.results import content_part

    messages = (await client.get_prompt(name, arguments)).messages
    is_dialogue = any(message.role != "user" for message in messages)
    texts, files = [], []
    for message in messages:
        if isinstance(part := content_part(message.content), File):
            files.append(part)
        else:
            texts.append(f"{message.role.title()}: {part}" if is_dialogue else part)
    return "\n\n".join(texts), files
