"""What an MCP client is offered, and how tools and results look in MCP's terms."""

from __future__ import annotations

import base64
import copy
import sys
from dataclasses import replace
from urllib.parse import quote

import mcp_types as types

from ferrule.agents.agent import Agent
from ferrule.messages import File
from ferrule.runtime.rules import Mode
from ferrule.runtime.team import AgentTool, Member, Team
from ferrule.runtime.toolbox import Offer, Toolbox
from ferrule.tools import Toolset


def stand_in(agent: Agent, *, as_one_tool: bool) -> Agent:
    """The lead whose place the client takes. It shares the agent's toolsets, so it is never closed."""
    lead, toolbox = copy.copy(agent), agent._toolbox
    toolsets: list[Toolset] = []
    if as_one_tool:
        toolsets.append(AgentTool(Member.of(agent)))
        lead._before = lead._after = ()  # they would run twice for each of the agent's calls
    else:
        for one in toolbox.toolsets:
            toolsets += map(AgentTool, one._members.values()) if isinstance(one, Team) else [one]
    lead._toolbox = Toolbox(toolsets, toolbox.permissions, toolbox._use_when)
    lead._toolbox._warned = toolbox._warned
    # How much of a result its model should see is the client's to decide.
    depth = agent.limits.max_team_depth + as_one_tool
    lead.limits = replace(agent.limits, max_result_chars=sys.maxsize, max_team_depth=depth)
    return lead


def declared(offer: Offer, mode: Mode) -> list[types.Tool]:
    listed = []
    for tool in offer.shown:
        # A client may skip its own question for a read-only tool, and an agent's own calls may write.
        is_agent = isinstance(offer.owners[tool.name], AgentTool)
        read_only = mode == "read_only" or (tool.read_only and not (tool.may_write or is_agent))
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
