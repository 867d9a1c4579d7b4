"""Make a `Tool` of everything in a server's listing. Each works on its own, under whatever name it is given."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import mcp_types as types
from mcp import Client

from ferrule.errors import SchemaError, ToolError
from ferrule.sources.mcp import results
from ferrule.sources.mcp.listing import Listing, pages
from ferrule.sources.mcp.naming import portable_names, server_name, server_source, without_secrets
from ferrule.sources.mcp.questions import Caller
from ferrule.sources.specs import McpSource
from ferrule.tools import Context, Tool
from ferrule.tools.concern import review_keys
from ferrule.tools.toolset import Unavailable

Send = Callable[[str, Callable[[Client], Awaitable[Any]], Caller | None], Awaitable[Any]]

MAX_INSTRUCTION_CHARS = 4000
_END_TAG = re.compile(r"<(?=\s*/\s*server_instructions)", re.IGNORECASE)


def make_instructions(server: McpSource, listing: Listing) -> str:
    """They are marked as the server's, so that the model does not take them for the user's."""
    # Keys in headers and env are known by their names. The other values, such as a folder, are what this text is about.
    text = without_secrets(listing.instructions.strip(), replace(server, headers={}, env={}))
    text = text.encode(errors="replace").decode()
    if len(text) > MAX_INSTRUCTION_CHARS:
        text = f"{text[:MAX_INSTRUCTION_CHARS]}\n[The rest is cut off.]"
    text = _END_TAG.sub("&lt;", text)  # or the server could go on in the user's voice
    opening = f"The MCP server {server_name(server)} says this about using its tools:"
    return text and f"{opening}\n<server_instructions>\n{text}\n</server_instructions>"


def make_tools(server: McpSource, listing: Listing, send: Send) -> tuple[tuple[Tool, ...], list[Unavailable]]:
    """The tools, and those that had to be left out."""
    owner = server_name(server)
    resource_tools = _resource_tools(server, send) if listing.has_resources else []
    names = portable_names(declared.name for declared in listing.tools)
    tools: dict[str, Tool] = {}
    faults = [(name, fault) for name, fault in listing.rejected.items() if _is_wanted(server, name)]
    for declared in listing.tools:
        name = names[declared.name]
        if not _is_wanted(server, declared.name, name):
            continue
        try:
            if name in tools:
                raise SchemaError("it is listed twice, and the first is used.")
            tools[name] = _tool(server, declared, name, send)
        except SchemaError as error:
            faults.append((declared.name, str(error).removeprefix(f"Tool {name}: ")))
    for tool in resource_tools:
        if _is_wanted(server, tool.name):
            tools.setdefault(tool.name, tool)
    source, remedy = server_source(server), "Tell the server's author."
    return tuple(tools.values()), [
        Unavailable(name, f"The MCP server {owner} describes {name} wrongly: {fault} {remedy}", source)
        for name, fault in faults
    ]


def _is_wanted(server: McpSource, *names: str) -> bool:
    def fits(patterns: tuple[str, ...]) -> bool:
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)

    return (server.include is None or fits(server.include)) and not fits(server.exclude)


def _tool(server: McpSource, declared: types.Tool, name: str, send: Send) -> Tool:
    # The server names the other arguments, and `context` is a favourite.
    async def call(_ferrule_context: Context, **arguments: Any) -> object:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            count = f"{progress:g} of {total:g}" if total else f"{progress:g}"
            _ferrule_context.progress(message or count, min(max(progress / total, 0), 1) if total else None)

        caller = Caller(_ferrule_context, owner)
        result = await send(name, lambda client: client.call_tool(declared.name, arguments, None, report), caller)
        parts = results.result_parts(result)
        if result.is_error:
            raise ToolError(without_secrets(results.as_text(parts), server))
        run = _ferrule_context._run  # noqa: SLF001
        return results.structured(result, parts) if run and run.is_called_by_tool else results.as_output(parts)

    owner, hints = server_name(server), declared.annotations or types.ToolAnnotations()
    title = declared.title or hints.title or ""
    aliases = [declared.name, f"mcp__{owner}__{declared.name}", f"{owner}.tool_call.{declared.name}"]
    tool = Tool(
        name,
        declared.description or title,
        declared.input_schema,
        call,
        read_only=bool(hints.read_only_hint),
        needs_approval=not hints.read_only_hint and hints.destructive_hint is not False,
        timeout=server.timeout,
        title=title,
        review=review_keys,
        aliases=[alias for alias in aliases if alias != name],
    )
    tool.is_unvouched = hints.read_only_hint is None and hints.destructive_hint is None
    return tool


def _resource_tools(server: McpSource, send: Send) -> list[Tool]:
    owner = server_name(server)
    (prefix,) = portable_names([owner[:40]]).values()
    list_name, read_name = f"{prefix}_list_resources", f"{prefix}_read_resource"

    async def list_resources() -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = await send(list_name, _resources, None)
        return entries

    async def read_resource(uri: str, context: Context) -> object:
        result = await send(read_name, lambda client: client.read_resource(uri), Caller(context, owner))
        return results.as_output([results.resource_part(contents) for contents in result.contents])

    def offer(name: str, description: str, function: Callable[..., Any], jarvis_name: str) -> Tool:
        aliases = [f"{owner}.resource.{jarvis_name}"]
        return Tool(name, description, function=function, read_only=True, timeout=server.timeout, aliases=aliases)

    return [
        offer(list_name, f"List the documents and data of {owner}.", list_resources, "get_resource_list"),
        offer(read_name, f"Read a resource of {owner} by its URI.", read_resource, "get_resource"),
    ]


async def _resources(client: Client) -> list[dict[str, Any]]:
    fixed = [entry for page in await pages(client.list_resources) for entry in page.resources]
    templates = [entry for page in await pages(client.list_resource_templates) for entry in page.resource_templates]
    shown = {"uri", "uri_template", "name", "description", "mime_type"}
    return [entry.model_dump(include=shown, exclude_none=True) for entry in (*fixed, *templates)]
