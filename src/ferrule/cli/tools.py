"""`ferrule tools` and `ferrule tools call`."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import asdict, dataclass
from pathlib import Path

import ferrule.threads as threads
from ferrule.agent import Agent
from ferrule.builtins import builtin_tools
from ferrule.catalog.tools import load_toolsets
from ferrule.cli.display import keep_files
from ferrule.cli.terminal import RED, Terminal
from ferrule.errors import ConfigError, FerruleError
from ferrule.limits import Limits
from ferrule.messages import ToolResult
from ferrule.redaction import describe
from ferrule.tools import Toolset
from ferrule.tools.toolset import listing


@dataclass(frozen=True, slots=True)
class _Row:
    name: str
    toolset: str
    source: str
    available: bool = True
    reason: str | None = None
    description: str = ""
    signature: str = ""


def list_tools(options: Namespace, terminal: Terminal) -> int:
    rows = [row for entry in dict.fromkeys([*options.tools, *builtin_tools()]) for row in _rows(entry)]
    if options.json:
        terminal.answer(json.dumps([asdict(row) for row in rows], ensure_ascii=False, indent=2))
        return 0
    for row in rows:
        heading = f"{row.signature}  [{row.source}]" if row.available else f"{row.name}  [unavailable]"
        detail = row.reason or row.description.partition("\n")[0]
        terminal.answer("\n    ".join([heading, *detail.splitlines()]))
    return 0


def _rows(entry: str) -> list[_Row]:
    source = "built-in" if entry in builtin_tools() else entry
    try:
        return [row for toolset in load_toolsets([entry]) for row in threads.wait_for(_listed(toolset, source))]
    except ConfigError as error:
        return [_Row(Path(entry).stem, Path(entry).stem, source, available=False, reason=str(error))]


async def _listed(toolset: Toolset, source: str) -> list[_Row]:
    try:
        async with toolset:
            return [
                _Row(tool.name, toolset.name, source, description=tool.description, signature=tool.signature())
                for tool in await listing(toolset)
            ]
    except Exception as error:  # the user's code
        reason = str(error) if isinstance(error, FerruleError) else describe(error)
        return [_Row(toolset.name, toolset.name, source, available=False, reason=reason)]


def call(options: Namespace, terminal: Terminal) -> int:
    agent = Agent(
        tools=[*options.tools, *builtin_tools()],
        limits=Limits(**dict(options.limit)),
        mode=options.mode,
        deny=options.deny,
    )

    async def call_once() -> ToolResult:
        async with agent:
            return await agent.call_tool(options.name, options.arguments)

    result = threads.wait_for(call_once())
    if result.ok:
        terminal.answer(result.full_text or result.text)
    else:
        terminal.note(result.text, RED)
    keep_files(result.files, terminal)
    return 0 if result.ok else 1
