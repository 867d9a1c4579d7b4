"""Read a model's answer as a value of a declared type, or say what is wrong with it in words that a model can act on.

Slips of form are forgiven as they are in a call. Nothing is completed, and nothing is chosen among different values.
"""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ferrule.errors import ConfigError, SchemaError, ToolError
from ferrule.support import yaml_file
from ferrule.support.redaction import describe
from ferrule.tools.coercion import Coercion, kinds_of
from ferrule.tools.definition import compile_schema
from ferrule.tools.faults import MAX_FAULTS, Fault, explain, path_text, show, wanted
from ferrule.tools.literals import CUT_OFF, Invalid, LiteralReader, Raw, read_number, read_whole
from ferrule.tools.schema import Schema, inline_refs, normalise_part

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_SHAPING = {"type", "properties", "items", "prefixItems", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}
_BRACKET = re.compile(r"[][{}]")
_DATA_BEGINS = re.compile(
    r"""\{\s*(?:["'“‘{}#/]|[\w-]+\s*[:：]|\Z)|\[\s*(?:[-\d"'“‘\[\]{#/]|(?i:true|false|null|none)\b|\Z)"""
)
_FENCED = re.compile(r"```[\w ]*\r?\n(.*?)```", re.DOTALL)


class Output:
    """`kind` is a type that pydantic can validate, or a JSON Schema."""

    def __init__(self, kind: object) -> None:
        self._adapter: TypeAdapter[Any] | None = None
        if not isinstance(kind, Mapping):
            self._adapter, kind = _adapt(kind)
        elif kind and not kind.keys() & _SHAPING:
            example = '{"type": "object", "properties": {"name": {"type": "string"}}}'
            raise SchemaError(f"output: this is not a JSON Schema, as it names no type. Write one such as {example}.")
        self.schema: Schema = normalise_part(kind, "output", 0)
        try:
            self._validator = compile_schema(self.schema)
        except SchemaError as error:
            raise SchemaError(f"output{str(error).removeprefix('parameters')}") from None
        self.kinds = kinds_of(Coercion(self.schema).readings([self.schema]))
        self.instructions = (
            "Your final answer must be one JSON value that fits this JSON Schema, with no other text:\n"
            + json.dumps(self.schema, ensure_ascii=False)
        )

    def read(self, text: str, *, cut_off: bool) -> tuple[Any, str]:
        """The value in the declared type, and its JSON. A `ToolError` holds the feedback for the model."""
        if cut_off:
            raise _feedback([Fault("", f"{CUT_OFF} before its end. Keep it shorter.")])
        try:
            value = self._only_value(text.strip().removeprefix("\ufeff"))
            written = json.dumps(value, ensure_ascii=False)
            written.encode()
            faults = explain(self._validator.iter_errors(value), self.schema)
        except UnicodeError:
            faults = [Fault("", "it holds half of a surrogate pair. Write the character itself.")]
        except (ValueError, RecursionError):
            faults = [Fault("", "it is nested too deeply.")]
        if faults:
            raise _feedback(faults)
        return _convert(self._adapter, written) if self._adapter else value, written

    def _only_value(self, text: str) -> Any:
        values: dict[str, Any] = {}
        for found in self._candidates(text):
            if "object" not in self.kinds and isinstance(found, dict) and found.keys() == {"value"}:
                found = found["value"]  # as a server that takes only objects was asked for it
            coercion = Coercion(self.schema)
            value = coercion.fit(found, [self.schema])
            if coercion.faults:
                raise _feedback(coercion.faults[:MAX_FAULTS])
            values.setdefault(json.dumps(value, sort_keys=True), value)
            if len(values) > 1:
                first, second = map(show, values.values())
                raise _feedback([Fault("", f"it holds more than one value: {first} and {second}. Give one.")])
        if not values:
            raise _feedback([Fault("", f"it holds no JSON. Give {wanted(self.schema, self.schema)}.")])
        return values.popitem()[1]

    def _candidates(self, text: str) -> list[Any]:
        if not isinstance(whole := read_whole(text)[0], Invalid):
            return [whole]
        is_text = "string" in self.kinds and not self.kinds & {"object", "array"} and not text.startswith(("{", "`"))
        containers = [] if is_text else list(_containers(text))
        # Brackets of the wrong sort, such as a footnote's [1], are part of the prose.
        fitting = [one for one in containers if ("array" if isinstance(one, list) else "object") in self.kinds]
        if broken := [one for one in containers if isinstance(one, Invalid)]:
            return broken
        # A number inside a sentence may be anything, such as an error's code. It counts only where it stands alone.
        apart = [block.strip() for block in _FENCED.findall(text)]
        lines = apart or ([] if fitting or "string" in self.kinds else text.splitlines())
        scalars = [one for line in lines if not isinstance(one := read_whole(line)[0], Invalid | dict | list)]
        if found := fitting + scalars or containers:
            return found
        if "string" not in self.kinds or not text:
            return []
        return [whole] if text[0] == '"' else [Raw(one) for one in apart or [text]]


def output_for(kind: object) -> Output:
    """Making one costs more than a step does, so runs that ask for the same share it."""
    try:
        return _of_schema(json.dumps(kind)) if isinstance(kind, Mapping) else _of_type(kind, repr(kind))
    except TypeError:  # it cannot be a key
        return Output(kind)


@lru_cache(maxsize=128)
def _of_schema(schema: str) -> Output:
    return Output(json.loads(schema))


@lru_cache(maxsize=128)
def _of_type(kind: object, _spelling: str) -> Output:
    """Unions are equal whatever their order, which only their spelling shows."""
    return Output(kind)


def _containers(text: str) -> Iterator[Any]:
    """The outermost objects and arrays in a text. A broken one ends the search, as its insides are no answer."""
    position = depth = 0
    while bracket := _BRACKET.search(text, position):
        position = bracket.end()
        if depth or not _DATA_BEGINS.match(text, bracket.start()):
            depth = max(depth + (1 if bracket[0] in "[{" else -1), 0)
            continue
        reader = LiteralReader(text, bracket.start())
        value = reader.value()
        if reader.error:
            yield Invalid(reader.error)
            return
        position = reader.position
        yield value


def _adapt(kind: Any) -> tuple[TypeAdapter[Any], Schema]:
    from pydantic import TypeAdapter
    from pydantic.json_schema import PydanticJsonSchemaWarning

    from ferrule.tools.typed import tidied

    remedy = "Give a type, such as a dataclass or list[int], or a JSON Schema as a dict."
    if isinstance(kind, str):
        raise SchemaError(f"output: {kind!r:.80} is a text. {remedy}")
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(kind)
        with warnings.catch_warnings(action="ignore", category=PydanticJsonSchemaWarning):  # a default that is not JSON
            return adapter, inline_refs(tidied(adapter.json_schema()))
    except Exception as error:  # a type's schema hooks are the user's code
        cause = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise SchemaError(f"output: a model cannot write {kind!r:.80} as JSON ({cause}). {remedy}") from None


def _convert(adapter: TypeAdapter[Any], written: str) -> Any:
    from pydantic import ValidationError

    try:
        return adapter.validate_json(written)
    except ValidationError as error:
        found = error.errors()[:MAX_FAULTS]
        faults = [Fault(path_text(one["loc"]), f"got {show(one['input'])}. {one['msg'].rstrip('.')}.") for one in found]
    except Exception as error:  # a validator is the user's code
        faults = [Fault("", f"its check failed with {describe(error)}.")]
    raise _feedback(faults)


def _feedback(faults: list[Fault]) -> ToolError:
    lines = (f"- {fault.path or 'the answer'}: {fault.text}" for fault in faults)
    listed = "\n".join(lines).replace("This tool takes", "The answer takes").replace("this tool takes", "it takes")
    return ToolError(f"Your answer cannot be used:\n{listed}\nSend the whole answer again, as JSON and nothing else.")


def read_schema(path: str) -> Schema:
    """The JSON Schema in a JSON or YAML file."""
    file = Path(path)
    if (entry := yaml_file.read(file, yaml_file.Source(path, file.parent))) is None:
        raise ConfigError(f"There is no file {path}. Give the path of a JSON Schema, in JSON or YAML.")
    if not entry or not isinstance(entry.value, dict):
        raise ConfigError(f'{path} holds no JSON Schema. Write one such as {{"type": "integer"}}.')
    try:
        return Output(_plain(entry)).schema
    except SchemaError as error:
        raise SchemaError(f"{path}: {str(error).removeprefix('output').lstrip('.: ')}") from None


def _plain(entry: yaml_file.Entry) -> Any:
    """As YAML 1.2 reads it, in which `no` and `on` are text. In an enum they mostly are."""
    value = entry.value
    if isinstance(value, dict):
        members = {key: _plain(one) for key, one in value.items()}
        if members.get("type", "") is None and len(members) > 1:
            raise value["type"].fault('Give a type, such as object. The type "null" needs its quotes.')
        return {"type": "null"} if members == {"type": None} else members
    if isinstance(value, list):
        return list(map(_plain, value))
    if value is None or entry.quoted:
        return value
    if (number := None if re.match(r"[-+]?0\d", value) else read_number(value)) is not None:
        return number if isinstance(number, int) else float(number)
    return {"true": True, "false": False}.get(value.lower(), value)
