"""Read a pydantic model, of version 1 or 2, as a tool's parameters. Neither version is imported here."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ferrule.errors import SchemaError
from ferrule.tools.faults import MAX_FAULTS, ArgumentError, Fault, path_text
from ferrule.tools.schema import Schema, follow, map_children


def fields_of(model: Any) -> dict[str, Any]:
    return dict(model.model_fields if _is_v2(model) else model.__fields__)


def is_required(field: Any) -> bool:
    return bool(field.is_required() if hasattr(field, "is_required") else field.required)


def schema_of(model: Any) -> Schema:
    if _is_v2(model):
        schema = model.model_json_schema()
        is_open = model.model_config.get("extra") == "allow"
    elif hasattr(model, "__fields__"):
        schema = json.loads(model.schema_json())
        is_open = model.__config__.extra == "allow"
        for field in model.__fields__.values():  # version 1 leaves null out of its schemas
            if field.allow_none and (field.required or field.default is not None):
                schema.get("properties", {}).get(field.alias, {})["nullable"] = True
    else:
        raise SchemaError(f"args_schema must be a pydantic model, not {model!r}.")
    schema = follow(schema, schema)  # a recursive model is only a reference
    schema.pop("description", None)
    return dict(_tidy(schema | {"additionalProperties": is_open}))


def validate(model: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Every field's value, in its declared type and with defaults filled in."""
    try:
        return dict(model.model_validate(arguments) if _is_v2(model) else model.parse_obj(arguments))
    except ValueError as error:
        if not hasattr(error, "errors"):
            raise
        faults = [Fault(path_text(one["loc"]), f"{one['msg'].rstrip('.')}.") for one in error.errors()]
        raise ArgumentError(faults[:MAX_FAULTS]) from None


def _is_v2(model: Any) -> bool:
    return hasattr(model, "model_fields")


def _tidy(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    tidy = map_children(schema, lambda child, _: _tidy(child))
    tidy.pop("title", None)  # it only repeats the name
    if "properties" in tidy:
        tidy.setdefault("additionalProperties", False)  # pydantic would drop an unknown key without a word
    return tidy
