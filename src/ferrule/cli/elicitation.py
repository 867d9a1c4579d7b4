"""Put a running tool's question to the user, one field at a time."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Any

from ferrule.cli.approval import ask_line
from ferrule.cli.setup import YES
from ferrule.cli.terminal import RED, YELLOW, Terminal
from ferrule.events import ElicitationEvent
from ferrule.runtime.calls.elicitation import faults_of

_Schema = dict[str, Any]
_NO = ("n", "no")
_WEB_ADDRESS = re.compile(r"https?://\S+", re.IGNORECASE)


class _Declined(Exception):
    """The input ended."""


async def ask_form(terminal: Terminal, question: ElicitationEvent) -> dict[str, Any] | None:
    """The indent keeps the tool's text from passing for ferrule's own words."""
    who = f"{question.agent}'s {question.name}" if question.agent else question.name
    terminal.note(f"? {_one_line(f'{question.source}, through {who},' if question.source else who)} asks:", YELLOW)
    for line in question.message.rstrip("\n").split("\n"):
        terminal.note(f"  │ {line}", "")
    try:
        answer = await _answer(terminal, question)
    except _Declined:
        answer = None
    if answer is None:
        terminal.note("Declined.")
    return answer


async def _answer(terminal: Terminal, question: ElicitationEvent) -> dict[str, Any] | None:
    if question.url is not None:
        terminal.note(f"  │ {_one_line(question.url)}", "")
        if not _WEB_ADDRESS.fullmatch(question.url):
            terminal.note("That is not an http or https address, so do not open it.", RED)
            return None
        return {} if await _confirmed(terminal, "If you trust this page, open it in your browser. Go on?") else None
    if not (fields := (question.schema or {}).get("properties")):
        return {} if await _confirmed(terminal, "Accept?") else None
    terminal.note("Enter alone takes the value in brackets, or leaves an optional field out. Ctrl-D declines.")
    answer = {name: field["default"] for name, field in fields.items() if _as_schema(field).get("default") is not None}
    while True:
        for name in fields:
            if (value := await _field(terminal, question, name, answer.get(name))) is not None:
                answer[name] = value
        if faults := faults_of(question, answer):
            terminal.note(faults, RED)
            continue
        while (word := (await _line(terminal, "Send? [Y, n to decline, e to edit] ")).lower()) not in ("e", "edit"):
            if word in ("", *YES, *_NO):
                return None if word in _NO else answer


async def _field(terminal: Terminal, question: ElicitationEvent, name: str, default: Any) -> Any:
    """Asks until the value fits. None leaves the field out."""
    assert question.schema
    given, is_required = question.schema["properties"][name], name in question.schema.get("required", ())
    field, choices = _as_schema(given), _choices(_as_schema(given))
    alone = {"properties": {name: given}, "required": [name] if is_required else []}
    alone |= {key: question.schema[key] for key in ("$defs", "definitions") if key in question.schema}
    if description := field.get("description"):
        terminal.note(f"  │ {_one_line(description)}")
    for number, (_, title) in enumerate(choices, 1):
        terminal.note(f"  │ {f'{number}.' if _are_numbered(choices) else '-'} {_one_line(title)}", "")
    hints = ", ".join(filter(None, [_hint(field, choices), "required" if is_required else "optional"]))
    shown = "" if default is None else f" [{_written(default, choices)}]"
    while True:
        text = await _line(terminal, "  " + _one_line(f"{field.get('title') or name} ({hints}){shown}: "))
        value = _read(text, field, choices) if text else default
        if not (faults := faults_of(replace(question, schema=alone), {} if value is None else {name: value})):
            return value
        terminal.note(f"  {_one_line(faults)}", RED)


def _as_schema(field: Any) -> _Schema:
    """Takes "X or null" for X."""
    if not isinstance(field, dict):
        return {}
    options = [one for one in field.get("anyOf", ()) if isinstance(one, dict) and one.get("type") != "null"]
    plain: _Schema = options[0] | field if len(options) == 1 else field
    types = [one for one in kind if one != "null"] if isinstance(kind := plain.get("type"), list) else []
    return plain | {"type": types[0]} if len(types) == 1 else plain


def _choices(field: _Schema) -> list[tuple[Any, str]]:
    """Each value with its title, in any of MCP's ways to list them."""
    listing = _as_schema(field.get("items")) if field.get("type") == "array" else field
    if values := listing.get("enum"):
        titles = dict(enumerate(listing.get("enumNames") or ()))
        return [(value, str(titles.get(place, value))) for place, value in enumerate(values)]
    options = map(_as_schema, listing.get("oneOf") or listing.get("anyOf") or ())
    return [(one["const"], str(one.get("title", one["const"]))) for one in options if "const" in one]


def _are_numbered(choices: list[tuple[Any, str]]) -> bool:
    """Among "5", "1" and "10", a typed 1 would have two meanings."""
    return not any(title.isdecimal() for _, title in choices)


def _hint(field: _Schema, choices: list[tuple[Any, str]]) -> str:
    if field.get("type") == "array":
        return "any number, with commas between, or - for none"
    if choices:
        return "choose one"
    words = {"boolean": "y or n", "integer": "a whole number", "number": "a number"}
    return words.get(str(field.get("type"))) or str(field.get("format", ""))


def _read(text: str, field: _Schema, choices: list[tuple[Any, str]]) -> Any:
    """What cannot be read stays text, for the check to report."""
    kind = field.get("type")
    if kind == "array":
        parts = [] if text == "-" else [one.strip() for one in re.split("[,，]", text) if one.strip()]
        values = [_read(one, _as_schema(field.get("items")), choices) for one in parts]
        return [one for place, one in enumerate(values) if not choices or one not in values[:place]]
    if choices:
        found = [value for value, title in choices if title == text]
        found += [
            value for number, (value, _) in enumerate(choices, 1) if str(number) == text and _are_numbered(choices)
        ]
        found += [value for value, title in choices if text.casefold() in (title.casefold(), str(value).casefold())]
        return found[0] if found else text
    if kind == "boolean" and text.lower() in (*YES, "true", *_NO, "false"):
        return text.lower() in (*YES, "true")
    for number in (int, float) if kind in ("integer", "number") else ():
        try:
            return value if math.isfinite(value := number(text)) else text
        except (ValueError, OverflowError):
            continue
    return text


def _written(value: Any, choices: list[tuple[Any, str]]) -> str:
    if isinstance(value, list):
        return ", ".join(_written(one, choices) for one in value) or "-"
    if isinstance(value, bool):
        return "y" if value else "n"
    return next((title for one, title in choices if one == value), str(value))


def _one_line(text: object) -> str:
    return str(text).replace("\n", " ")


async def _confirmed(terminal: Terminal, question: str) -> bool:
    return (await _line(terminal, f"{question} [y/N] ")).lower() in YES


async def _line(terminal: Terminal, question: str) -> str:
    if (line := await ask_line(terminal, question)) is None:
        raise _Declined
    return line
