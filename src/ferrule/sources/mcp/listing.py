"""Ask a server what it offers, page by page."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import anyio
import mcp_types as types
from mcp import Client, MCPError
from mcp.client import MCPMessage, SendNext
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from ferrule.errors import SchemaError
from ferrule.sources.mcp.failures import ServerUnavailable, first_fault
from ferrule.tools.schema import normalise
from ferrule.tools.slips import without_slips

MAX_PAGES = 1000
RESOURCE_CHECK_SECONDS = 3
DEFAULT_TTL_SECONDS = 300
"""For the protocol's older versions, in which a list does not say how long it holds."""

Page = TypeVar("Page", bound=types.PaginatedResult)


@dataclass(frozen=True)
class Listing:
    tools: list[types.Tool]
    rejected: dict[str, str]
    """What is wrong with each tool that was left out."""
    has_resources: bool
    instructions: str = field(compare=False)
    """A server may word them anew at each start. That alone must not change the system prompt of a conversation."""
    expires: float = field(compare=False)


class Lister:
    """The SDK refuses a whole page over one malformed tool, so `sieve`, a middleware, takes those out first."""

    def __init__(self) -> None:
        self._faults: dict[str, str] = {}
        self._lock = asyncio.Lock()

    async def read(self, client: Client) -> Listing:
        return replace(await self.read_tools(client), has_resources=await _has_resources(client))

    async def read_tools(self, client: Client) -> Listing:
        async with self._lock:
            self._faults = {}
            found = await pages(client.list_tools)
        tools = [tool for page in found for tool in page.tools]
        kept = {tool.name for tool in tools}
        rejected = {name: fault for name, fault in self._faults.items() if name not in kept}
        ttl = min(
            (page.ttl_ms / 1000 for page in found if "ttl_ms" in page.model_fields_set), default=DEFAULT_TTL_SECONDS
        )
        return Listing(tools, rejected, False, client.instructions or "", time.monotonic() + ttl)

    async def sieve(self, message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
        result = await send(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        version, kept = message.context.protocol_version, []
        validate_server_result(message.method, version, result | {"tools": []})
        for entry in map(_mended, result["tools"]):
            name = str(entry.get("name", "(no name)"))
            try:
                validate_server_result(message.method, version, result | {"tools": [entry]})
            except ValidationError as error:
                self._faults[name] = f"{first_fault(error).removeprefix('tools.0.')}."
            else:
                # The SDK may still drop the tool, for this one reason. `read` forgets it for those that stay.
                self._faults[name] = "its x-mcp-header is not valid."
                kept.append(entry)
        return result | {"tools": kept}


async def pages(fetch: Callable[..., Awaitable[Page]]) -> list[Page]:
    """Every page of a list. A server that lacks the method has none."""
    try:
        found = [await fetch()]
    except MCPError as error:
        if error.code == types.METHOD_NOT_FOUND:
            return []
        raise
    seen = set()
    while (cursor := found[-1].next_cursor) is not None:
        if cursor in seen or len(found) == MAX_PAGES:
            raise ServerUnavailable(f"its list repeats or has over {MAX_PAGES} pages. Tell the server's author.")
        seen.add(cursor)
        # An empty cursor is a cursor. But some servers mean the end by it, and then refuse it or start again.
        try:
            page = await fetch(cursor=cursor)
        except MCPError as error:
            if cursor or error.code != types.INVALID_PARAMS:
                raise
            break
        if not cursor and _entries(page) == _entries(found[0]):
            break
        found.append(page)
        if cursor == page.next_cursor == "":
            break
    return found


def _entries(page: types.PaginatedResult) -> list[object]:
    return [value for _, value in page if isinstance(value, list)]


def _mended(entry: object) -> dict[str, Any]:
    """Forgive the slips in a schema, PHP's `[]` for an empty object, and any fault in parts that are never used."""
    if not isinstance(entry, dict):
        return {}
    schema = entry.get("inputSchema") or {}
    if isinstance(schema, dict):
        with suppress(SchemaError):  # which is reported when the tool is made
            schema = normalise(without_slips(schema))
    used = {key: value for key, value in entry.items() if key not in ("outputSchema", "icons") and value != []}
    return used | {"inputSchema": {"type": "object"} | schema if isinstance(schema, dict) else schema}


async def _has_resources(client: Client) -> bool:
    """Many servers declare resources and have none. Their users should not pay for two more tools."""
    if not client.server_capabilities.resources:
        return False
    with anyio.move_on_after(RESOURCE_CHECK_SECONDS):
        with suppress(MCPError, ValidationError):
            if (page := await client.list_resources()).resources or page.next_cursor:
                return True
        with suppress(MCPError, ValidationError):
            return bool((await client.list_resource_templates()).resource_templates)
        return False
    return True
