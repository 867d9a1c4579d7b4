"""Events as flat JSON, the same for `--json` and for the server."""

from __future__ import annotations

import base64
import dataclasses
import json
from typing import Any

from ferrule.events import Event
from ferrule.messages import Usage


def as_fields(event: Event) -> dict[str, Any]:
    """For `encode`, which knows the files and the usage among the values."""
    fields: dict[str, Any] = {"type": event.type} | _plain(event)
    if not event.agent:
        del fields["agent"], fields["parent"]
    if event.type == "done":
        fields["session"] = event.session.name
        if event.output is not None:
            fields["output"] = json.loads(event.text)  # the value itself may be of any Python type
    return fields


def as_json(event: Event) -> str:
    return _ENCODER.encode(as_fields(event))


def encode(value: object) -> bytes:
    """One line of UTF-8. Half a surrogate pair, which a model may write, becomes its JSON escape."""
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Usage):
        return dataclasses.asdict(value) | {"cost": value.cost}
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.name[0] != "_"}


_ENCODER = json.JSONEncoder(ensure_ascii=False, default=_plain)
