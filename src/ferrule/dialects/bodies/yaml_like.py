"""Calls written as YAML. Only YAML's syntax is used: an unquoted scalar stays text until the schema types it."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ferrule.dialects.bodies.json_like import open_envelope
from ferrule.dialects.dialect import Found, Written
from ferrule.dialects.source import Source
from ferrule.dialects.syntax import Role
from ferrule.tools.literals import CUT_OFF, DEEPEST, TOO_DEEP, Raw, members_of

HEAD = r"(?=(?:want|name|arguments):\s)"
_REMARK = re.compile(r"^want:[ \t]+(?![|>\"']).*$", re.MULTILINE)  # free text, which is often no valid YAML
_NAME = re.compile(r"""^name:[ \t]*["']?([^\s"']+)["']?[ \t\r]*\n""", re.MULTILINE)
_HASH_IN_TEXT = re.compile(r" #[^\s#]")  # as in "issue #12": YAML would drop the rest as a comment
_MAX_TRIES = 20


def read_yaml(source: Source, head: re.Match[str]) -> Found | None:
    import yaml

    if not source.wrapped:
        return None
    text = source.text
    start = head.start()
    while start and text[start - 1] == " ":
        start -= 1
    for end, closed in islice(_possible_ends(source, head.start(), head.start() - start), _MAX_TRIES):
        before, key, arguments = _unindented(text[start:end]).partition("\narguments:")
        body = _REMARK.sub("", before) + key + arguments
        name = found[1] if (found := _NAME.search(body)) else ""
        try:
            envelope, last = _load(body)
        except (yaml.YAMLError, ValueError) as error:
            if "quoted scalar" in str(error) and "end of stream" in str(error) and end < len(text):
                continue  # the closing tag was inside a quoted value
            problem = " ".join(str(getattr(error, "problem", None) or error).split())[:200]
            return Found([Written(name, problem=f"the YAML is not valid ({problem})" if closed else CUT_OFF)], end)
        if last == "block" and closed and not text[:end].rstrip(" ").endswith("\n") and _is_closer(source, end):
            closed = False  # the tag stands inside the block
        if not closed and (last != "closed" or not isinstance(envelope.get("arguments"), dict)):
            return Found([Written(name, problem=CUT_OFF)], end)
        call = open_envelope(envelope) or Written(name, problem="give the keys name and arguments, and no others")
        return Found([call._replace(closed=closed)], end)
    return Found([Written("", problem=CUT_OFF)], len(text))


def _unindented(text: str) -> str:
    return textwrap.dedent(text) if text.startswith(" ") else text  # dedent also empties lines of spaces


def _is_closer(source: Source, position: int) -> bool:
    mark = source.marker_at(position)
    return mark is not None and mark.role is Role.CLOSER


def _possible_ends(source: Source, start: int, indent: int) -> Iterator[tuple[int, bool]]:
    """Each place where the YAML may end, and whether the model closed it there."""
    text = source.text
    fenced = "```" in text[max(start - indent - 12, 0) : start]
    for found in re.compile(rf"(\n {{0,{indent}}}(?=[<`\[]))|(?=<)").finditer(text, start):
        position = found.end()
        if found[1] and text.startswith("```", position):
            if fenced:
                yield position, True
        elif (mark := source.marker_at(position)) and (found[1] or _only_markers_follow(source, mark.end)):
            yield position, mark.role in (Role.CLOSER, Role.END)
    source.wait_at(len(text))
    yield len(text), False


def _only_markers_follow(source: Source, position: int) -> bool:
    for _ in range(3):
        source.wait_at(position := source.skip_space(position))
        mark = source.marker_at(position)
        if not (mark and mark.role is Role.END):
            break
        position = mark.end
    return position == len(source.text)


def _load(body: str) -> tuple[Any, str]:
    """The document, and how its last value ends: `closed` by itself, as a `block`, or `open`."""
    import yaml

    root: list[Any] = []
    stack: list[tuple[list[Any], bool]] = [(root, False)]
    last = "open"
    for event in yaml.parse(body, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if getattr(event, "anchor", None) or getattr(event, "tag", None):
            raise ValueError("put a value that begins with &, * or ! in quotes")
        if isinstance(event, yaml.ScalarEvent):
            if not event.style and event.end_mark and _HASH_IN_TEXT.match(body, event.end_mark.index):
                raise ValueError("put a value that holds # in quotes")
            last = "open" if not event.style else "block" if event.style in "|>" else "closed"
            stack[-1][0].append(event.value if event.style else None if event.value in ("", "~") else Raw(event.value))
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > DEEPEST:
                raise ValueError(TOO_DEEP)
            stack.append(([], bool(event.flow_style)))
        elif isinstance(event, yaml.CollectionEndEvent):
            items, is_flow = stack.pop()
            last = "closed" if is_flow else last
            stack[-1][0].append(_mapping(items) if isinstance(event, yaml.MappingEndEvent) else items)
    if len(root) != 1 or not isinstance(root[0], dict):
        raise ValueError("write one call, with the keys name and arguments")
    if isinstance(arguments := root[0].get("arguments"), Raw) and arguments in ("null", "None"):
        root[0]["arguments"] = None
    return root[0], last


def _mapping(items: list[Any]) -> dict[str, Any]:
    keys, values = items[::2], items[1::2]
    if not all(isinstance(key, str) for key in keys):
        raise ValueError("a key must be text")
    return members_of(zip(map(str, keys), values, strict=True))
