"""What an MCP client is offered, and how tools and results look in MCP's terms."""

from __future__ import annotations

import base64
import sys
from dataclasses import replace
from urllib.parse import quote

import mcp_types as types

from ferrule.messages import File
from ferrule.runtime.config import AgentConfig
from ferrule.runtime.rules import Mode
from ferrule.runtime.team import AgentLike, AgentTool, Member, Team
from ferrule.runtime.toolbox import Offer
from ferrule.tools import Toolset


def stand_in(config: AgentConfig, only: AgentLike | None) -> AgentConfig:
    """The lead whose place the client takes. Its tools are the agent `only`, or else the config's and its members."""
    toolsets: list[Toolset] = []
    if only:
        toolsets.append(AgentTool(Member.of(only)))
    else:
        for one in config.toolbox.toolsets:
            toolsets += map(AgentTool, one.members.values()) if isinstance(one, Team) else [one]
    # How much of a result its model should see is the client's to decide.
    depth = config.limits.max_team_depth + bool(only)
    limits = replace(config.limits, max_result_chars=sys.maxsize, max_team_depth=depth)
    hooks = () if only else config.hooks  # or they would run twice for each of the agent's calls
    return config.replace(toolbox=config.toolbox.with_toolsets(toolsets), limits=limits, hooks=hooks)


def declared(offer: Offer, mode: Mode) -> list[types.Tool]:
    listed = []
    for tool in offer.shown:
        # A client may skip its own question for a read-only tool, and an agent's own calls may write.
        read_only = mode == "read_only" or (tool.read_only and not (tool.may_write or tool.delegates))
        listed.append(
            types.Tool(
                name=tool.name,
                title=tool.title or None,
                description=encodable(tool.spec()["description"]),
                input_schema=dict(tool.parameters),
                annotations=types.ToolAnnotations(read_only_hint=read_only),
            )
        )
    return listed


def result(ok: bool, text: str, files: tuple[File, ...] = ()) -> types.CallToolResult:
    content = [types.TextContent(type="text", text=encodable(text)), *map(_block, files)]
    return types.CallToolResult(content=content, is_error=not ok)


def _block(file: File) -> types.ContentBlock:
    data = base64.b64encode(file.data).decode()
    if file.is_image:
        return types.ImageContent(type="image", data=data, mime_type=file.media_type)
    if file.media_type.startswith("audio/"):
        return types.AudioContent(type="audio", data=data, mime_type=file.media_type)
    uri = f"ferrule:///{quote(encodable(file.name) or 'file', safe='')}"
    return types.EmbeddedResource(
        type="resource", resource=types.BlobResourceContents(uri=uri, mime_type=file.media_type, blob=data)
    )


def encodable(text: str) -> str:
    """One lone surrogate, as from a file name that is not UTF-8, would end the connection."""
    return text.encode(errors="replace").decode()
