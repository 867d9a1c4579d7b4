"""Read an eval file: the tools, their canned results, and the cases with what each expects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ferrule.catalog.tools import as_path
from ferrule.errors import ConfigError, SchemaError
from ferrule.evals.values import could_equal
from ferrule.support.yaml_file import Entry, Source, read, suggestion
from ferrule.tools import Tool


class Expected(NamedTuple):
    """A call. Its values stay as they were typed, since only the tool knows whether `007` is text."""

    tool: Entry
    arguments: dict[str, Entry]


@dataclass(frozen=True, slots=True)
class Case:
    prompt: str
    calls: tuple[Expected, ...]
    answer: tuple[str, ...]
    """Texts that the answer must hold."""
    tools: tuple[Entry, ...] | None
    """The only ones to offer. With None, all are."""
    results: dict[str, Entry]
    line: int


@dataclass(frozen=True, slots=True)
class Suite:
    cases: tuple[Case, ...]
    named: tuple[str, ...]
    """Tools as `-t` takes them."""
    declared: tuple[Tool, ...]
    results: dict[str, Entry]
    instructions: str

    def check(self, tools: Mapping[str, Tool]) -> None:
        """Raise if the file names a tool or an argument that the model will not be offered."""
        for name, entry in self.results.items():
            _find(entry.literal(name), tools)
        for case in self.cases:
            offered = tools if case.tools is None else {entry.text(): _find(entry, tools) for entry in case.tools}
            for name, entry in case.results.items():
                _find(entry.literal(name), offered)
            for call in case.calls:
                _check_arguments(call, _find(call.tool, offered))


def read_suite(path: Path) -> Suite:
    if path.is_dir() or (root := read(path, Source(str(path), path.parent))) is None:
        raise ConfigError(f"There is no file {path}. Give the path of one eval file.")
    if isinstance(root.value, list):
        raise root.fault("Put the line `cases:` above this list.")
    fields = _fields(root, "instructions", "tools", "results", "cases")
    if not fields["cases"]:
        raise root.fault("There is no case. List some under `cases`, each with a `prompt` and `calls`.")
    named, results = [], fields["results"].mapping()
    declared: dict[str, Tool] = {}
    for entry in fields["tools"].split():
        if not isinstance(entry.value, dict):
            named.append(str(entry.path()) if as_path(entry.text()) else entry.text())
            continue
        tool = _declared(entry)
        if declared.setdefault(tool.name, tool) is not tool:
            raise entry.fault(f"Two tools are named {tool.name}. Rename one.")
    cases = tuple(map(_case, fields["cases"].items()))
    return Suite(cases, tuple(named), tuple(declared.values()), results, fields["instructions"].text())


def _fields(entry: Entry, *known: str) -> dict[str, Entry]:
    return dict.fromkeys(known, Entry(entry.source)) | entry.fields(known)


def _declared(entry: Entry) -> Tool:
    fields = _fields(entry, "name", "description", "parameters", "result")
    if not fields["name"].text():
        raise entry.fault("Give this tool a `name`.")
    result = "ok" if fields["result"].value is None else canned(fields["result"])

    async def give(**_: object) -> Any:
        return result

    fields["parameters"].mapping()
    schema = fields["parameters"].plain() or {"type": "object", "properties": {}}
    try:
        return Tool(fields["name"].text(), fields["description"].text(), schema, give, read_only=True)
    except SchemaError as error:
        raise entry.fault(str(error)) from None


def canned(result: Entry) -> Any:
    """A single value reaches the model as it was typed, and a list or mapping as JSON."""
    return result.plain() if isinstance(result.value, list | dict) else result.text()


def _case(entry: Entry) -> Case:
    fields = _fields(entry, "prompt", "calls", "answer", "tools", "results")
    if not (prompt := fields["prompt"].text()):
        raise entry.fault("Give this case a `prompt`.")
    if (calls := fields["calls"]).value is None:
        raise entry.fault("List the `calls` that this case expects, or write `calls: none`.")
    expected = tuple(map(_expected, _listed(calls)))
    tools = None if fields["tools"].value is None else tuple(_listed(fields["tools"]))
    answer = tuple(text for item in fields["answer"].items() if (text := item.text()))
    return Case(prompt, expected, answer, tools, fields["results"].mapping(), entry.line)


def _listed(entry: Entry) -> list[Entry]:
    items = entry.split()
    return [] if [str(item.value).lower() for item in items] == ["none"] else items


def _expected(entry: Entry) -> Expected:
    if isinstance(entry.value, str) and "(" not in entry.value:
        return Expected(entry, {})
    if isinstance(entry.value, str) or len(call := entry.mapping()) != 1:
        raise entry.fault("Write each call as one item of a list, as in `- get_weather: {city: Oslo}`.")
    [(name, arguments)] = call.items()
    return Expected(entry.literal(name), arguments.mapping())


def _find(name: Entry, tools: Mapping[str, Tool]) -> Tool:
    if tool := tools.get(name.text()):
        return tool
    remedy = suggestion(name.text(), tools) or "Add it under `tools` or with -t, and see that no permission forbids it."
    raise name.fault(f"No tool named {name.text()!r} is on offer. {remedy}")


def _check_arguments(call: Expected, tool: Tool) -> None:
    known = tool.parameters.get("properties", {})
    for name, entry in call.arguments.items():
        if name not in known and not tool.parameters.get("additionalProperties"):
            raise entry.fault(f"There is no such argument. The tool is {tool.signature()}.")
        if not could_equal(entry, known.get(name), tool.parameters):
            raise entry.fault(f"No call can have a value of this type. The tool is {tool.signature()}.")
