"""Write a call's arguments as an HTTP request. No value can leave the place that the document gives it."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from yarl import URL

from ferrule.errors import ToolError
from ferrule.sources.openapi.http import Request
from ferrule.sources.openapi.operations import FORM, MULTIPART, VARIABLE, Operation, Slot, is_json

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
# Of the reserved characters, `&`, `=`, `+`, `#` and brackets stay escaped: they would change what the query says.
_RESERVED_ESCAPE = re.compile("%(?:2[147-9ACF]|3[ABF]|40)|%25(?=[0-9A-Fa-f]{2})")
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(?: *;[ -~]*)?", re.ASCII)


def build_request(operation: Operation, server: URL, arguments: Mapping[str, Any], paths: Iterable[str]) -> Request:
    """`paths` are all of the document's, also those that were excluded."""
    given: dict[str, list[tuple[Slot, Any]]] = {}
    for name, value in arguments.items():
        slot = operation.slots[name]
        if value is not None or slot.place in ("body", "whole"):
            given.setdefault(slot.place, []).append((slot, _text(value, as_json=True) if slot.as_json else value))
    path = server.raw_path.rstrip("/") + _path(operation.path, given.get("path", []), paths)
    query = [pair for slot, value in given.get("query", ()) for pair in _pairs(slot, value)]
    for _, value in given.get("querystring", ()):
        query += _words(value, explode=True)
    query = [*filter(None, [server.raw_query_string, operation.path.partition("?")[2]]), *query]
    url = URL(f"{server.origin()}{path}?{'&'.join(query)}".removesuffix("?"), encoded=True)
    headers = {slot.name.lower(): _header(slot, value) for slot, value in given.get("header", ())}
    if cookies := [pair for slot, value in given.get("cookie", ()) for pair in _pairs(slot, value)]:
        headers["cookie"] = "; ".join(cookies)
    body = None
    if "whole" in given or "body" in given or operation.needs_body:
        value = given["whole"][0][1] if "whole" in given else {slot.name: v for slot, v in given.get("body", ())}
        headers["content-type"], body = _body(operation, value)
    return Request(operation.method, url, headers, body)


def _path(template: str, given: list[tuple[Slot, Any]], paths: Iterable[str]) -> str:
    values = {slot.name: _segment(slot, value) for slot, value in given}
    pieces = VARIABLE.split(re.split("[?#]", template)[0])  # text and variables take turns
    for name in pieces[1::2]:
        if not values.get(name):
            raise ToolError(f"Nothing was sent: {name} is part of the path, so it cannot be empty.")
    path = "".join(values[piece] if i % 2 else quote(piece, "/%:@!$&'()*+,;=") for i, piece in enumerate(pieces))
    # Servers and proxies decode %2F and %2E before they route, so escaping is not enough.
    decoded = unquote(path)
    if any(step.partition(";")[0] in (".", "..") for step in re.split(r"[/\\]", decoded)):
        raise ToolError('Nothing was sent: "." and ".." are not allowed as parts of the URL\'s path.')
    if decoded.count("/") > path.count("/") and any(_fits(other, decoded) for other in paths if other != template):
        raise ToolError('Nothing was sent: the "/" in a value would turn the URL into that of another operation.')
    return path


def _fits(template: str, path: str) -> bool:
    wanted, steps = (re.findall("[^/]+", text) for text in (template, path))
    return len(wanted) == len(steps) and all("{" in one or one == step for one, step in zip(wanted, steps, strict=True))


def _segment(slot: Slot, value: Any) -> str:
    if slot.style == "matrix":
        return "".join(f";{pair}" for pair in _pairs(slot, value))
    words = _words(value, slot.explode)
    return "." + ("." if slot.explode else ",").join(words) if slot.style == "label" else ",".join(words)


def _header(slot: Slot, value: Any) -> str:
    text = unquote(",".join(_words(value, slot.explode)))
    if not text.isprintable():
        raise ToolError(f"Nothing was sent: {slot.name} is a header, so it must be one line of plain text.")
    return text


def _pairs(slot: Slot, value: Any) -> list[str]:
    """A value as escaped `name=value` texts."""
    if slot.allow_reserved:
        pairs = (pair.partition("=") for pair in _pairs(replace(slot, allow_reserved=False), value))
        return [f"{name}={_RESERVED_ESCAPE.sub(lambda found: unquote(found[0]), text)}" for name, _, text in pairs]
    name = quote(slot.name, "$")
    if slot.style == "deepObject":
        return list(_nested(name, value))
    if not slot.explode:
        return [f"{name}={_DELIMITERS.get(slot.style, ',').join(_words(value, explode=False))}"]
    words = _words(value, explode=True)
    return words if isinstance(value, dict) else [f"{name}={word}" for word in words]


def _nested(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested(f"{name}%5B{_escaped(key)}%5D", item)
    elif value is not None:
        yield f"{name}={_escaped(value)}"


def _words(value: Any, explode: bool) -> list[str]:
    if isinstance(value, dict):
        sign = "=" if explode else ","
        return [f"{_escaped(key)}{sign}{_escaped(item)}" for key, item in value.items() if item is not None]
    return [_escaped(item) for item in (value if isinstance(value, list) else [value])]


def _escaped(value: Any) -> str:
    return quote(_text(value), safe="")


def _text(value: Any, *, as_json: bool = False) -> str:
    if isinstance(value, str) and not as_json:
        return value
    if isinstance(value, float) and value.is_integer():  # 3.0 is a valid integer in JSON, but not in a URL
        value = int(value)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _body(operation: Operation, value: Any) -> tuple[str, bytes]:
    kind = operation.media_type
    if not kind.startswith((FORM, MULTIPART)):
        return kind, _text(value, as_json=is_json(kind)).encode()
    if not isinstance(value, dict):
        raise ToolError("Nothing was sent: the body is a form, so give an object.")
    fields = {name: item for name, item in value.items() if item is not None}
    if kind.startswith(MULTIPART):
        boundary = secrets.token_hex(16)
        parts = [
            f"--{boundary}\r\n{part}\r\n" for name, item in fields.items() for part in _parts(operation, name, item)
        ]
        return f"{MULTIPART}; boundary={boundary}", "".join([*parts, f"--{boundary}--\r\n"]).encode()
    pairs = []
    for name, item in fields.items():
        rules = operation.encoding.get(name) or {}
        style = rules.get("style", "form")
        is_whole = isinstance(item, dict) or is_json(_part_type(operation, name))
        if is_whole and not rules.keys() & {"style", "explode"}:
            item = _text(item)
        explode, reserved = rules.get("explode", style == "form"), bool(rules.get("allowReserved"))
        pairs += _pairs(Slot("body", name, style, explode, allow_reserved=reserved), item)
    return kind, "&".join(pairs).encode()


def _parts(operation: Operation, name: str, value: Any) -> Iterator[str]:
    """Written as bytes, since a redirect sends the body again."""
    label = re.sub(r'["\\\r\n]', lambda found: quote(found[0]), name)
    for item in value if isinstance(value, list) else [value]:
        head = f'Content-Disposition: form-data; name="{label}"'
        kind = _part_type(operation, name)
        if name in operation.files:
            head, kind = f'{head}; filename="{label}"', kind or "application/octet-stream"
        elif isinstance(item, dict | list) and not is_json(kind):
            kind = "application/json"  # it is written as JSON, whatever the document would like
        if kind:
            head += f"\r\nContent-Type: {kind}"
        yield f"{head}\r\n\r\n{_text(item)}"


def _part_type(operation: Operation, name: str) -> str:
    """The first that the document gives for a form's field, unless it is a range such as `image/*`."""
    listed = str((operation.encoding.get(name) or {}).get("contentType", "")).split(",")
    return next(filter(_MEDIA_TYPE.fullmatch, map(str.strip, listed)), "")
