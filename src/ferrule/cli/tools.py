"""`ferrule tools`, with `call`, `new` and `sync`."""

from __future__ import annotations

import json
import keyword
import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from pathlib import Path

import ferrule.support.threads as threads
from ferrule.agents.building import Builder
from ferrule.catalog.folders import EachFileOnce
from ferrule.catalog.library import git_state
from ferrule.catalog.plugin_files import python_files
from ferrule.catalog.selection import Selection, advice
from ferrule.catalog.shipped import holders
from ferrule.catalog.tool_files import unmarked
from ferrule.cli.approval import ask_approval
from ferrule.cli.display import Display, keep_files
from ferrule.cli.elicitation import ask_form
from ferrule.cli.setup import set_up, spec_of
from ferrule.cli.terminal import RED, Terminal
from ferrule.errors import ConfigError
from ferrule.messages import ToolResult
from ferrule.runtime.rules import NO_RULES
from ferrule.runtime.toolbox import Listing, Offer, Toolbox, list_each, outage_text
from ferrule.support.home import expand_user, home, is_trusted
from ferrule.tools import Toolset
from ferrule.tools.repair import SEND_AGAIN, unknown_tool
from ferrule.tools.toolset import Group, Unavailable, placeholder

_MOST_NAMED = 10
_NEW_TOOL = '''from ferrule import ToolError, tool


@tool
def NAME(text: str, times: int = 1) -> str:
    """Repeat a text. Replace this with what the tool does and when to use it: the model reads it.

    Args:
        text: What to repeat.
        times: How often.
    """
    if times < 1:
        raise ToolError("times must be 1 or more.")
    return " ".join([text] * times)
'''


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    toolset: str
    source: str
    available: bool = True
    reason: str | None = None
    title: str = ""
    description: str = ""
    signature: str = ""


@dataclass(frozen=True, slots=True)
class Survey(Offer):
    groups: dict[str, list[str]] = field(default_factory=dict)
    """The tools of each group under `toolsets` in the settings."""
    fruitless: list[str] = field(default_factory=list)
    """The `-t` entries that gave no tool."""


def origin(toolset: Toolset) -> str:
    """A server or an API goes by its name too, since many share a launcher such as uvx."""
    if toolset.renames_on_clash and toolset.source and toolset.name != toolset.source:
        return f"{toolset.name} ({toolset.source})"
    return toolset.source or toolset.name


def list_tools(options: Namespace, terminal: Terminal) -> int:
    builder = set_up(spec_of(options), terminal, is_listing=True)
    for remark in builder.settings.idle:
        terminal.note(remark)
    offer = survey(builder, options.tools, alone=bool(options.tools) and not options.json)
    rows, status = [], 2 if offer.fruitless else 0
    for name, tool in offer.names.exact.items():
        owner = offer.owners[name]
        rows.append(Row(name, owner.name, owner.source, True, None, tool.title, tool.description, tool.signature()))
    missing = sorted(offer.unavailable, key=lambda pair: not pair[0].expected)  # faults come last, and stay in sight
    rows += [Row(one.name, owner.name, one.source or owner.source, False, one.reason) for one, owner in missing]
    if options.json:
        terminal.answer(json.dumps([asdict(row) for row in rows], ensure_ascii=False, indent=2))
        return status
    for row in rows:
        heading = (
            f"{row.signature}  [{origin(offer.owners[row.name])}]" if row.available else f"{row.name}  [unavailable]"
        )
        detail = row.reason or ": ".join(filter(None, [row.title, row.description.partition("\n")[0]]))
        terminal.answer("\n    ".join([heading, *detail.splitlines()]))
    for name, members in offer.groups.items():
        lines = [f"{name}  [toolset]", builder.settings.toolsets[name].description, ", ".join(members)]
        terminal.answer("\n    ".join(filter(None, lines)))
    return status


def survey(builder: Builder, entries: list[str], *, alone: bool = False) -> Survey:
    """Every tool that there is, and everything that failed to become one. With `alone`, only those of the entries."""
    named: dict[str, list[Toolset]] = {}
    for entry in (one for one in dict.fromkeys(entries) if alone or one not in ("skill", *builder.settings.toolsets)):
        try:
            given = builder.toolsets([entry]) if alone else builder.resolver.toolsets([entry], by_user=False)
            named[entry] = [one for one in given if alone or not isinstance(one, Selection)]
        except ConfigError as error:
            reason = str(error).removeprefix(f"{entry} is unavailable: ")  # the row says that
            named[entry] = [placeholder(Unavailable(Path(entry).stem, reason, entry))]
    toolsets = [one for given in named.values() for one in given]
    if not alone:
        toolsets += [*builder.library.local, *builder.shelf.own_skill_tools(), *builder.library.remote]
    groups = [builder.library.find(name) for name in builder.settings.toolsets if not alone or name in entries]

    async def listed() -> Survey:
        async with Group(toolsets):
            offer = await Toolbox([EachFileOnce(toolsets)], NO_RULES, {}).offer()
            found = Survey(*(getattr(offer, one.name) for one in fields(Offer)))
            for entry, given in named.items():
                if given and not any(tools for _, tools, _ in await list_each(given)):
                    found.fruitless.append(entry)
            known = {problem for problem, _ in offer.unavailable}
            for group in groups:
                inner = await Toolbox([group], NO_RULES, {}).offer()
                found.groups[group.name] = list(inner.owners)
                found.unavailable.extend((one, group) for one, _ in inner.unavailable if one not in known)
                known.update(problem for problem, _ in inner.unavailable)
            return found

    return threads.wait_for(listed())


class _ToolsToCall(Group):
    """A run's default tools. They are not listed until the call has begun, and so load only if it calls a tool."""

    def __init__(self, builder: Builder) -> None:
        super().__init__(())
        self._builder, self._is_open = builder, False

    async def open(self, *_: object) -> None:
        self._is_open = True

    async def members(self) -> Sequence[Toolset]:
        if self._is_open and not self._members:
            self._members = await threads.in_thread(partial(self._builder.default_tools, guided=False))
        return self._members


def call(options: Namespace, terminal: Terminal) -> int:
    spec = spec_of(options)
    builder = set_up(spec, terminal)
    named = builder.named_tools(spec.tools)
    toolsets = [*named]

    def is_missing() -> bool:
        listings = threads.wait_for(list_each(toolsets))
        return all(tool.name != options.name for _, tools, _ in listings for tool in tools)

    if is_missing():  # load no folder, and start no server, that is not needed
        toolsets += [*builder.library.own, *builder.library.built_in.toolsets(holders(options.name))]
    if is_missing() and options.name in ("skill", "skill_resource"):
        toolsets += builder.toolsets(["skill"])
    if is_missing():
        toolsets += [*builder.library.built_in.toolsets(), *builder.library.remote]
    others = _ToolsToCall(builder)
    agent = builder.agent(
        replace(spec, tools=()),
        tools=[EachFileOnce(toolsets if spec.tools else [*toolsets, others])],
        before_call=others.open,
        approve=partial(ask_approval, terminal) if terminal.watched else None,
        elicit=partial(ask_form, terminal) if terminal.watched else None,
    )

    async def call_once() -> ToolResult:
        async with agent:
            result = await agent.call_tool(options.name, options.arguments, on_progress=Display(terminal).show)
            if result.ok or not result.text.startswith(unknown_tool(options.name)):
                return result
            # That text is for a model, which cannot list the tools or edit a file.
            return replace(result, text=_why_unknown(options.name, await list_each(toolsets), await list_each(named)))

    result = threads.wait_for(call_once())
    if result.ok:
        terminal.answer(result.full_text or result.text)
    elif options.arguments and not _is_json_object(options.arguments):
        terminal.note(result.text.replace(SEND_AGAIN, ""), RED)
        terminal.note("""Give the arguments as one JSON object, as in '{"text": "hello"}'.""")
    else:
        terminal.note(result.text, RED)
    keep_files(result.files, terminal)
    return 0 if result.ok else 1


def _why_unknown(name: str, listings: list[Listing], named: list[Listing]) -> str:
    problems = dict.fromkeys(one for _, _, problems in listings for one in problems)
    reasons = [one for one in problems if one.name in (name, unmarked(name), *holders(name))]
    if expected := [one for one in reasons if one.expected]:
        return "\n".join(map(outage_text, expected))
    if reasons:  # a warning has given the cause
        return f"{name} did not run, because {reasons[0].name} is unavailable."
    known = [tool.name for _, tools, _ in listings for tool in tools]
    if given := [tool.name for _, tools, _ in named for tool in tools]:
        more = f" and {len(given) - _MOST_NAMED} more" if len(given) > _MOST_NAMED else ""
        otherwise = f"Those that -t gives are {', '.join(given[:_MOST_NAMED])}{more}."
        return f"There is no tool named {name!r}. {advice(name, known, otherwise)}"
    return f"There is no tool named {name!r}. {advice(name, known)} For a tool in a file of yours, add -t FILE."


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def new(options: Namespace, terminal: Terminal) -> int:
    name = options.name.removesuffix(".py").replace("-", "_")
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,63}", name) or keyword.iskeyword(name):
        raise ConfigError(f"{options.name!r} cannot be a tool's name. Use letters, digits and _, as in get_weather.")
    path = (Path.cwd() / ".ferrule" if options.project else home()) / "tools" / f"{name}.py"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(_NEW_TOOL.replace("NAME", name))
    except FileExistsError:
        raise ConfigError(f"{path} exists already. Edit it, or choose another name.") from None
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
    terminal.answer(str(path))
    trust = "Run `ferrule trust` here, then try" if options.project and not is_trusted(Path.cwd()) else "Try"
    terminal.note(f"""{trust} it: ferrule tools call {name} '{{"text": "hello"}}'""")
    return 0


def sync(options: Namespace, terminal: Terminal) -> int:
    from ferrule.sources import git
    from ferrule.sources.scripts import environment

    spec = spec_of(options)
    settings = set_up(spec, terminal).settings
    settings.export_env()
    named = [expand_user(one).resolve() for one in spec.tools]
    for path in (path for path in named if not path.exists()):
        raise ConfigError(f"There is no file or folder {path}.")
    outcomes: list[bool] = []

    def report(ok: bool, text: str) -> None:
        outcomes.append(ok)
        terminal.answer(f"{'✓' if ok else '✗'} {text}")

    for folder in (one for one in settings.tool_folders if one.listed and not named):
        result = git.sync(folder, git_state())
        report(result.ok, result.message)
    places = named or [one.path / one.subfolder for one in settings.tool_folders]
    files = dict.fromkeys(file for place in places for file in ([place] if place.is_file() else python_files(place)))
    for file in filter(environment.has_block, files):
        terminal.note(f"Installing what {file.name} depends on.")
        try:
            faults = environment.sync(file, settings.section)
        except ConfigError as error:
            faults = [str(error)]
        report(not faults, "\n".join(faults) or f"{file} is ready.")
    if not outcomes:
        shared = f" No shared folder is listed. Add paths or git URLs under tool_dirs in {home() / 'config.yaml'}."
        terminal.note(f"No tool file has a `# /// script` block.{'' if named else shared}")
    return int(not all(outcomes))
