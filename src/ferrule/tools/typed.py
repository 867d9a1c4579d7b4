"""The parameters that need pydantic: containers, unions, enums, dataclasses, models and `Field`."""

from __future__ import annotations

import json
import typing
import warnings
from collections.abc import Mapping
from inspect import Parameter
from typing import Annotated, Any

import pydantic
from pydantic.fields import FieldInfo
from pydantic.json_schema import PydanticJsonSchemaWarning

from ferrule.errors import SchemaError
from ferrule.tools.faults import ArgumentError, Fault, path_text, show
from ferrule.tools.schema import Schema, inline_refs, map_children


class TypedParameters:
    def __init__(self, parameters: list[Parameter]) -> None:
        try:
            self._model, schema = _build(parameters)
        except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, TypeError, ValueError):
            raise _blame(parameters) from None
        fields = self._model.model_fields
        self._names = dict(zip(fields, (parameter.name for parameter in parameters), strict=True))
        self._own_defaults = {p.name for p in parameters if p.default is not p.empty and not _is_field(p.default)}
        self.described = {name for key, name in self._names.items() if fields[key].description}
        self.schema: Schema = inline_refs(tidied(schema))

    def convert(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The declared types' values, defaults included. The types' own validators run here."""
        given = {name: arguments[name] for name in self._names.values() if name in arguments}
        try:
            values = self._model.model_validate_json(json.dumps(given))
        except pydantic.ValidationError as error:
            faults = [
                Fault(path_text(one["loc"]), f"got {show(one['input'])}. {one['msg'].rstrip('.')}.")
                for one in error.errors()
            ]
            raise ArgumentError(faults) from None
        wanted = given.keys() | (set(self._names.values()) - self._own_defaults)
        return {name: getattr(values, key) for key, name in self._names.items() if name in wanted}


def _build(parameters: list[Parameter]) -> tuple[type[pydantic.BaseModel], Schema]:
    # Numbered fields with aliases, since a parameter may be called `json`, `schema` or `_id`.
    fields: dict[str, Any] = {f"field{index}": _field(parameter) for index, parameter in enumerate(parameters)}
    model = pydantic.create_model("Arguments", **fields)
    with warnings.catch_warnings(action="ignore", category=PydanticJsonSchemaWarning):  # a default that is not JSON
        return model, model.model_json_schema()


def _field(parameter: Parameter) -> tuple[Any, Any]:
    hint, default = parameter.annotation, parameter.default
    extras: list[Any] = []
    if typing.get_origin(hint) is Annotated:
        extras += [pydantic.Field(description=note) for note in hint.__metadata__ if isinstance(note, str)]
    if _is_field(default):
        extras.append(default)
        default = parameter.empty
    extras.append(pydantic.Field(validation_alias=parameter.name))
    annotated = Annotated[(hint, *extras)]  # type: ignore[valid-type]
    if default is parameter.empty:  # early releases of pydantic 2 let a second Field wipe out the first one's alias
        default = pydantic.Field(validation_alias=parameter.name)
    return annotated, default


def _is_field(default: object) -> bool:
    return isinstance(default, FieldInfo)


def _blame(parameters: list[Parameter]) -> SchemaError:
    for parameter in parameters:
        try:
            _build([parameter])
        except Exception as error:  # a type's schema hooks are the user's code
            cause = str(error).partition("\n")[0].partition(". ")[0]
            return SchemaError(
                f"{parameter.name}: a model cannot write this type as JSON ({cause}). "
                "Use a JSON type, a dataclass or a pydantic model, or pass the object in `Context.deps`."
            )
    return SchemaError("its parameters cannot be described together as JSON. Give the tool an explicit schema.")


def tidied(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    tidy = map_children(schema, lambda child, _: tidied(child))
    tidy.pop("title", None)  # it only repeats the name, and costs tokens
    if "properties" in tidy:
        tidy.setdefault("additionalProperties", False)  # pydantic would drop an unknown key without a word
    if tidy.get("type") == "array":
        tidy.setdefault("items", {})
    if tidy.get("default", 0) is None and "type" in tidy:
        del tidy["default"]  # `x: str = None` would otherwise invite a null
    tidy.pop("discriminator", None)  # OpenAPI only, and it points into $defs
    return tidy
