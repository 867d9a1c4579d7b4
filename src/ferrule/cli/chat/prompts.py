"""The prompts of MCP servers as commands. Each is `/SERVER:PROMPT`, so none can take a built-in command's name."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ferrule.cli.terminal import harmless
from ferrule.errors import ConfigError, ToolError
from ferrule.sources.mcp import McpServer
from ferrule.sources.mcp.prompts import Prompt
from ferrule.tools.toolset import Toolset, flatten

LIST_SECONDS = 5
_SUMMARY_CHARS = 100
_WORD = re.compile(
    r"""(?:(?P<name>[^\s="']+)=)?(?:(?P<quote>["'])(?P<quoted>.*?)(?P=quote)(?!\S)|(?P<bare>\S*))""", re.S
)


class PromptCommand(NamedTuple):
    server: McpServer
    prompt: Prompt

    @property
    def summary(self) -> str:
        return _one_line(self.prompt.description)[:_SUMMARY_CHARS]

    @property
    def argument(self) -> str:
        return _one_line(" ".join(name if needed else f"[{name}]" for name, needed in self.prompt.arguments.items()))


async def find_prompts(toolsets: Sequence[Toolset]) -> tuple[dict[str, PromptCommand], list[str]]:
    """The commands by name, and why any server's are missing."""
    servers = [one for one in dict.fromkeys(map(_whole, await flatten(toolsets))) if isinstance(one, McpServer)]
    problems: list[str] = []

    async def prompts_of(server: McpServer) -> list[Prompt]:
        await server.list_tools()  # starting it has a limit of its own
        try:
            return await asyncio.wait_for(server.list_prompts(), LIST_SECONDS)
        except (ToolError, TimeoutError) as error:
            problems.append(f"The prompts of {server.name} are missing: {str(error) or 'it did not answer.'}")
            return []

    commands: dict[str, PromptCommand] = {}
    for server, prompts in zip(servers, await asyncio.gather(*map(prompts_of, servers)), strict=True):
        for prompt in prompts:
            name = stem = f"/{_typable(server.name)}:{_typable(prompt.name)}"
            number = 1
            while name in commands:
                name = f"{stem}-{(number := number + 1)}"
            commands[name] = PromptCommand(server, prompt)
    return commands, problems


def read_arguments(text: str, wanted: Mapping[str, bool], usage: str) -> dict[str, str]:
    """Values come as `NAME=VALUE`, or in order. The last one in order may be several words without quotes."""
    given: dict[str, str] = {}
    loose: list[re.Match[str]] = []
    for word in (found for found in _WORD.finditer(text) if found[0]):
        if word["name"] not in wanted:
            loose.append(word)
        elif word["name"] in given:
            raise ConfigError(f"{word['name']} is given twice. Write: {usage}")
        else:
            given[word["name"]] = _value(word)
    free = [name for name in wanted if name not in given]
    if loose and not free:
        raise ConfigError(f"{loose[0][0]} is one value too many. Put quotes around several words, and write: {usage}")
    for name, word in zip(free, loose, strict=False):
        given[name] = word[0] if word["name"] else _value(word)
    if len(loose) > len(free):
        rest = text[loose[len(free) - 1].start() : loose[-1].end()]
        if len([found for found in _WORD.finditer(rest) if found[0]]) > len(loose) - len(free) + 1:
            raise ConfigError(f"Put quotes around a value of several words, and write: {usage}")
        given[free[-1]] = rest
    if missing := [name for name, needed in wanted.items() if needed and name not in given]:
        raise ConfigError(f"Give {' and '.join(missing)}, as in: {usage}")
    return given


def _value(word: re.Match[str]) -> str:
    return word["quoted"] if word["quote"] else word["bare"]


def _whole(toolset: Toolset) -> Toolset:
    return _whole(toolset.part_of) if toolset.part_of else toolset


def _typable(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).lower()


def _one_line(text: str) -> str:
    return harmless(" ".join(text.split()))
