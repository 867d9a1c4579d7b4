"""`TypedParameters` for a tool file that pins pydantic 1 in its script block."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib import import_module
from inspect import Parameter
from typing import Any

from ferrule.errors import SchemaError
from ferrule.tools.faults import ArgumentError, Fault, path_text
from ferrule.tools.schema import Schema, inline_refs, map_children, normalise

pydantic = import_module("pydantic")  # not the version that a type checker sees


class OldTypedParameters:
    def __init__(self, parameters: list[Parameter]) -> None:
        # Numbered fields with aliases, since a parameter may be called `json`, `schema` or `_id`.
        self._names = {f"field{index}": one.name for index, one in enumerate(parameters)}
        self._made = {one.name for one in parameters if isinstance(one.default, pydantic.fields.FieldInfo)}
        defaults = (_default(one) for one in parameters)
        fields = dict(zip(self._names, zip((one.annotation for one in parameters), defaults, strict=True), strict=True))
        config = type("Config", (), {"fields": self._names})
        try:
            self._model = pydantic.create_model("Arguments", __config__=config, **fields)
            schema = json.loads(self._model.schema_json())
        except (RuntimeError, TypeError, ValueError) as error:
            raise SchemaError(f"pydantic 1 cannot describe its parameters as JSON ({error}).") from None
        self.described = {name for name, one in schema["properties"].items() if "description" in one}
        for field in self._model.__fields__.values():
            if field.allow_none:  # pydantic 1 leaves that out of the schema
                schema["properties"][field.alias]["nullable"] = True
        self.schema: Schema = inline_refs(_tidied(normalise(schema)))

    def convert(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            values = self._model.parse_obj(arguments)
        except pydantic.ValidationError as error:
            raise ArgumentError([Fault(path_text(one["loc"]), f"{one['msg']}.") for one in error.errors()]) from None
        return {name: getattr(values, key) for key, name in self._names.items() if name in {*arguments, *self._made}}


def _default(parameter: Parameter) -> Any:
    """A bare `object()` is a marker, which JSON cannot show."""
    return (
        ...
        if parameter.default is parameter.empty
        else None
        if type(parameter.default) is object
        else parameter.default
    )


def _tidied(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    tidy = map_children(schema, lambda child, _: _tidied(child))
    tidy.pop("title", None)
    return {"additionalProperties": False} | tidy if "properties" in tidy else tidy
