"""Rewrite the parts of docs/reference/ that are made from the code. Run it with `.venv/bin/python`."""

import argparse
import dataclasses
import inspect
import re
from pathlib import Path

import griffe

from ferrule.catalog.settings.cluster import TemporalSettings
from ferrule.catalog.settings.layer import VARIABLES
from ferrule.catalog.settings.meanings import MEANINGS
from ferrule.cli.parser import _build
from ferrule.limits import Limits
from ferrule.models import ModelSettings
from ferrule.server.openapi import DOCUMENT

PAGES = Path(__file__).resolve().parent.parent / "docs/reference"
PART = re.compile(r"(<!-- scripts/reference.py: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
SCHEMAS = DOCUMENT["components"]["schemas"]


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def described(name, text):
    if not text:
        raise ValueError(f"{name} has no description. Give it one in the code.")
    return " ".join(text.split())


def commands():
    """An option that a command shares with `ferrule run` is described only there."""
    found = dict(subcommands(_build()))
    of_run = set(arguments(found["ferrule run"]))
    index = [(f"[`{name}`](#{name.replace(' ', '-')})", parser.description) for name, parser in found.items()]
    parts = [table(("Command", "What it does"), index)]
    for name, parser in found.items():
        rows = list(arguments(parser))
        shared = [row for row in rows if row in of_run and name != "ferrule run"]
        shared = shared if len(shared) > 3 else []
        parts += [f"## {name}", described(name, parser.description), f"```text\n{usage(parser)}\n```"]
        if own := [row for row in rows if row not in shared]:
            parts.append(table(("Argument", "Meaning"), own))
        if shared:
            flags = ", ".join(f"`{re.search('--[a-z-]+', spelling)[0]}`" for spelling, _ in shared)
            parts.append(f"It takes these options of [`ferrule run`](#ferrule-run): {flags}.")
    return "\n\n".join(parts)


def subcommands(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield command.prog, command
                yield from subcommands(command)


def usage(parser):
    if parser.usage:
        return parser.usage % {"prog": parser.prog}
    forms = {None: "{}", "?": "[{}]", "*": "[{} ...]", "+": "{} ...", argparse.PARSER: "[{}]"}
    positionals = [forms[one.nargs].format(one.metavar) for one in parser._actions if not one.option_strings]
    required = [
        f"{one.option_strings[0]} {one.metavar}" for one in parser._actions if one.option_strings and one.required
    ]
    return " ".join([parser.prog, "[OPTIONS]", *required, *positionals])


def arguments(parser):
    for action in sorted(parser._actions, key=lambda action: bool(action.option_strings)):
        if action.dest in ("help", "debug") or isinstance(action, argparse._SubParsersAction):
            continue
        value = "|".join(action.choices or ()) or action.metavar or action.dest.upper()
        spelling = f"{', '.join(action.option_strings)} {'' if action.nargs == 0 else value}".strip()
        text = described(f"{parser.prog} {spelling}", action.help).replace("%%", "%")
        yield f"`{spelling}`", f"{text[0].upper()}{text[1:]}."


def keys():
    variables = {key: f"`{name}`" for name, key in VARIABLES.items()}
    rows = [(f"`{key}`", described(key, meaning), variables.get(key, "")) for key, meaning in MEANINGS.items()]
    return table(("Key", "Meaning", "Environment variable"), rows)


def fields(owner):
    module = griffe.visit(owner.__module__, None, inspect.getsource(inspect.getmodule(owner)))
    rows = []
    for field in dataclasses.fields(owner):
        docstring = module[owner.__name__][field.name].docstring
        default = "" if field.default is None else f" The default is `{str(field.default).lower()}`."
        rows.append((f"`{field.name}`", described(field.name, docstring and docstring.value) + default))
    return table(("Key", "Meaning"), rows)


def routes():
    parts = []
    for path, methods in DOCUMENT["paths"].items():
        for method, operation in ((key, value) for key, value in methods.items() if key != "parameters"):
            parts += [
                f"### `{method.upper()} {path}`",
                f"{operation['summary']}. {operation.get('description', '')}".strip(),
            ]
            if query := operation["parameters"]:
                parts.append(
                    inputs("Query parameter", [(one["name"], one["schema"], one["required"]) for one in query])
                )
            if body := operation.get("requestBody"):
                schema = resolved(body["content"]["application/json"]["schema"])
                properties = schema["properties"].items()
                parts.append(
                    inputs("Body field", [(name, one, name in schema["required"]) for name, one in properties])
                )
            status, reply = next(iter(operation["responses"].items()))
            content = next(iter(reply.get("content", {}).values()), None)
            parts.append(f"Returns {status} with {type_of(content['schema']) if content else 'no body'}.")
    return "\n\n".join(parts)


def inputs(kind, given):
    rows = [
        (f"`{name}`", type_of(schema) + ", required" * is_required, described(name, schema.get("description")))
        for name, schema, is_required in given
    ]
    return table((kind, "Type", "Meaning"), rows)


def replies():
    """Every schema but the requests' bodies, which stand with their routes."""
    operations = [one for methods in DOCUMENT["paths"].values() for one in methods.values() if "requestBody" in one]
    bodies = [resolved(one["requestBody"]["content"]["application/json"]["schema"]) for one in operations]
    parts = []
    for name, schema in sorted((name, schema) for name, schema in SCHEMAS.items() if schema not in bodies):
        parts += [f"### {name}", schema.get("description", "")]
        if "oneOf" in schema:
            variants = [[*resolved(one)["properties"].items()] for one in schema["oneOf"]]
            rows = [(type_of(tag), listed(rest)) for (_, tag), *rest in variants]
            parts.append(table((f"`{variants[0][0][0]}`", "Other fields"), rows))
        else:
            rows = [(f"`{key}`", type_of(one), one.get("description", "")) for key, one in schema["properties"].items()]
            parts.append(table(("Field", "Type", "Notes"), rows))
    return "\n\n".join(filter(None, parts))


def resolved(schema):
    return SCHEMAS[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def listed(properties):
    return ", ".join(f"`{name}`" for name, _ in properties)


def type_of(schema):
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return f"[{name}](#{name.lower()})"
    if "enum" in schema:
        return " or ".join(f"`{value}`" for value in schema["enum"])
    if isinstance(schema.get("type"), list):
        return " or ".join(type_of(schema | {"type": one}) for one in schema["type"])
    match schema:
        case {"anyOf": choices}:
            return " or ".join(map(type_of, choices))
        case {"type": "array", "items": items}:
            return f"list of {type_of(items)}"
        case {"type": "object", "properties": properties}:
            return f"object ({listed(properties.items())})"
    return schema.get("type", "any")


PARTS = {
    "commands": commands,
    "keys": keys,
    "model_settings": lambda: fields(ModelSettings),
    "limits": lambda: fields(Limits),
    "temporal": lambda: fields(TemporalSettings),
    "routes": routes,
    "replies": replies,
}


def current(text):
    return PART.sub(lambda part: f"{part[1]}\n{PARTS[part[2]]()}\n\n{part[3]}", text)


if __name__ == "__main__":
    for page in PAGES.glob("*.md"):
        page.write_text(current(page.read_text("utf-8")), "utf-8", newline="\n")
