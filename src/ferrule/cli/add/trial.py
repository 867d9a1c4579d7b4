"""Try an addition the way that a run would use it, and say what it gives."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import yaml

import ferrule.support.threads as threads
from ferrule.agents.files.definition import read_agent
from ferrule.agents.files.skills import read_skill
from ferrule.catalog import library
from ferrule.catalog.plugin_files import python_files
from ferrule.catalog.settings import Settings
from ferrule.catalog.settings.placeholders import editor_variables
from ferrule.catalog.settings.servers import read_apis, read_mcp_servers
from ferrule.catalog.shipped import holders
from ferrule.cli.add.addition import Addition
from ferrule.cli.add.files import skill_file
from ferrule.cli.setup import open_login
from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError, FerruleError
from ferrule.limits import Limits
from ferrule.runtime.toolbox import list_each
from ferrule.sources.mcp.launchers import installs
from ferrule.sources.scripts import environment
from ferrule.sources.specs import McpSource
from ferrule.support.home import is_trusted
from ferrule.support.yaml_file import Entry, Source, parse
from ferrule.tools import Tool, Toolset
from ferrule.tools.toolset import Group, Unavailable

FIRST_START_SECONDS = 300
"""For a launcher such as npx, which may have to download the server."""
_SHOWN_CHARS = 70


class SwitchedOff(ConfigError):
    """The entry says that its server is disabled."""


@dataclass(frozen=True, slots=True)
class Tried:
    addition: Addition
    lines: Sequence[str]
    """What it gives."""
    warnings: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Trial:
    settings: Settings
    root: Path
    """The folder of the settings that it is for."""
    keys: Mapping[str, str]
    terminal: Terminal
    will_trust: bool

    def run(self, one: Addition) -> Tried:
        """Raises a `FerruleError` unless it is of use."""
        if one.kind in ("server", "api"):
            return self._remote(one)
        assert one.path
        if one.kind == "skill":
            skill = read_skill(skill_file(one.path) or one.path)
            return Tried(one, [_brief(skill.description)])
        if one.kind == "agent":
            return _agent(one, one.path)
        self.install(one.path)
        return self._listed(one, library.files(one.path, Limits(**self.settings.limits), self.settings.section))

    def install(self, path: Path) -> None:
        """What a tool file's script block asks for, or those of a folder's files."""
        for file in filter(environment.has_block, python_files(path) or [path]):
            if self.terminal.watched:
                self.terminal.status(f"Installing what {file.name} depends on.")
            environment.sync(file, self.settings.section)

    def _remote(self, one: Addition) -> Tried:
        workspace = self.settings.workspace
        editor = editor_variables(workspace, is_trusted=self.will_trust or is_trusted(workspace))
        source = Source("", self.root, variables=ChainMap(dict(self.keys), os.environ, dict(editor)))
        section = _without_lines(parse(yaml.safe_dump({one.name: one.entry}, sort_keys=False), source))
        found = (read_mcp_servers if one.kind == "server" else read_apis)(section).get(one.name)
        if found is None:
            raise SwitchedOff(f"The {one.label} is switched off in its entry, so it was not added.")
        if isinstance(found, Unavailable):
            raise ConfigError(found.reason)
        # Saved as they are, other clients' keys would earn a warning in every run.
        idle = [key for key in one.entry if any(text.startswith(f"{one.name}.{key}: ") for text in source.warnings)]
        one = replace(one, entry={key: value for key, value in one.entry.items() if key not in idle})
        toolset = self._server(found) if isinstance(found, McpSource) else library.openapi(found)
        tried = self._listed(one, toolset)
        if remedy := getattr(toolset, "missing_credentials", ""):
            again = f"Run `ferrule remove {one.name}` before you add it again."
            tried = replace(tried, warnings=[*tried.warnings, f"This API may refuse your calls. {remedy} {again}"])
        left_out = [f"{one.name}: {key} has no effect in ferrule, so it is left out." for key in idle]
        return replace(tried, warnings=[*left_out, *tried.warnings])

    def _server(self, server: McpSource) -> Toolset:
        if installs(server.command or ""):
            self.terminal.note(f"Starting {server.name}. The first time, it may have to be downloaded.")
            server = replace(server, startup_timeout=max(server.startup_timeout, FIRST_START_SECONDS))
        if self.will_trust:
            server = replace(server, cwd=server.cwd or self.settings.workspace)
        log_in = partial(open_login, self.terminal) if self.terminal.watched else None
        return library.mcp(library.placed(server, self.settings.workspace), log_in)

    def _listed(self, one: Addition, toolset: Toolset) -> Tried:
        async def listed() -> tuple[list[tuple[Tool, Toolset]], list[str]]:
            async with Group([toolset]):
                listings = await list_each([toolset])
            tools = [(tool, owner) for owner, tools, _ in listings for tool in tools]
            return tools, [problem.reason for _, _, problems in listings for problem in problems]

        tools, problems = threads.wait_for(listed())
        if not tools and (problems or one.kind != "server"):  # a server may have only prompts
            # These remedies are for what has been saved.
            reason = "\n".join(problems).replace("`ferrule doctor`", "this command")
            reason = reason.replace("Set base_url", "Give --base-url")
            raise FerruleError(reason or f"The {one.label} has no tool.")
        width = max((len(tool.name) for tool, _ in tools), default=0)
        lines = [
            f"{tool.name:{width}}  {self._verdict(tool, owner):7}  {_brief(tool.description)}" for tool, owner in tools
        ]
        if shared := [tool.name for tool, owner in tools if owner.renames_on_clash and holders(tool.name)]:
            renamed = ", ".join(f"{one.name}__{name}" for name in shared)
            problems.append(f"Beside the built-in tools of the same names, these are called {renamed}.")
        return Tried(one, lines or ["It has no tools."], problems)

    def _verdict(self, tool: Tool, owner: Toolset) -> str:
        rules = self.settings.rules
        return "refused" if rules.refusal(tool, owner) else "asks" if rules.question(tool, owner) else "runs"


def _agent(one: Addition, path: Path) -> Tried:
    def located(text: str) -> str:
        return text.replace(str(path), str(one.original or path))

    try:
        agent = read_agent(path)
    except ConfigError as error:
        raise ConfigError(located(str(error))) from None
    name = one.name if agent.name == path.stem else agent.name
    warnings = [*agent.warnings, *(tool.reason for tool in agent.left_out)]
    return Tried(one, [_brief(agent.description), f"Use it with -a {name}"], [*map(located, warnings)])


def _brief(description: str) -> str:
    line = " ".join(description.strip().partition("\n")[0].split())
    return line if len(line) <= _SHOWN_CHARS else f"{line[: _SHOWN_CHARS - 1]}…"


def _without_lines(entry: Entry) -> Entry:
    """A message would give the line of a text that the user has never seen."""
    if isinstance(entry.value, dict):
        return replace(entry, line=0, value={key: _without_lines(one) for key, one in entry.value.items()})
    if isinstance(entry.value, list):
        return replace(entry, line=0, value=[_without_lines(one) for one in entry.value])
    return replace(entry, line=0)
