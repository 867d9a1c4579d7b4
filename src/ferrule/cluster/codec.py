"""Orders, events and errors as the store holds them: JSON, without the keys that this process knows."""

from __future__ import annotations

import base64
import json
from dataclasses import replace
from typing import Any, get_args

from ferrule.agents.choice import Choice
from ferrule.agents.hosting import NotOffered
from ferrule.agents.jobs import Job
from ferrule.agents.spec import restrictions_as_json
from ferrule.cluster.order import Order
from ferrule.errors import ConfigError, FerruleError, LimitError, ModelError, SchemaError, StoreError, ToolError
from ferrule.events import DoneEvent, Event, as_fields, encode
from ferrule.messages import File
from ferrule.runtime.output import Output
from ferrule.runtime.rules import Rules
from ferrule.sessions import Session
from ferrule.sessions.codec import read_usage, usage_as_json
from ferrule.sessions.hiding import Hider
from ferrule.sessions.store import SessionInUse
from ferrule.support.redaction import describe

Record = dict[str, Any]

_EVENTS = {kind.type: kind for kind in get_args(Event)}
_ERRORS: dict[str, type[FerruleError]] = {
    kind.__name__: kind
    for kind in (ConfigError, SchemaError, NotOffered, ToolError, ModelError, StoreError, SessionInUse, LimitError)
}
hider = Hider()


def pack(value: object) -> bytes:
    hider.refresh()
    return encode(hider.clean(value))


def pack_order(order: Order) -> bytes:
    job, choice = order.job, order.job.choice
    record = {"choice": choice.names(), "session": job.session, "prompt": job.prompt, "files": job.files}
    if not job.can_wait:  # only a chat completion's job cannot wait, and only such a one has these
        schema = choice.output.schema if choice.output else None
        record["terms"] = {"instructions": choice.instructions, "settings": choice.settings, "schema": schema}
    where = {"address": order.address, "task_queue": order.task_queue}
    return pack(record | where | {"rules": restrictions_as_json(choice.rules)})


def read_order(body: bytes) -> Order:
    record = json.loads(body)
    choice = replace(Choice.read(record["choice"]), rules=Rules.read(**record["rules"]))
    if terms := record.get("terms"):
        settings = {name: tuple(one) if isinstance(one, list) else one for name, one in terms["settings"].items()}
        output = None if terms["schema"] is None else Output(terms["schema"])
        choice = replace(choice, instructions=terms["instructions"], settings=settings, output=output)
    job = Job(choice, record["session"], record["prompt"], _files(record["files"]), can_wait=not terms)
    return Order(job, record["address"], record["task_queue"])


def queue_of(body: bytes) -> str:
    """Without decoding the order's files or compiling its schema."""
    return str(json.loads(body)["task_queue"])


def of_event(event: Event) -> Record:
    fields = as_fields(event)
    return fields | {"usage": usage_as_json(event.usage)} if isinstance(event, DoneEvent) else fields


def as_event(record: Record) -> Event | None:
    """None for a kind that only a newer worker knows."""
    if not (kind := _EVENTS.get(record["type"])):
        return None
    fields = {name: value for name, value in record.items() if name in kind.__dataclass_fields__ and name != "type"}
    for name, read in (("files", _files), ("repairs", tuple)):
        if name in fields:
            fields[name] = read(fields[name])
    event: Event = kind(**fields)
    return event


def as_done(record: Record, session: Session) -> DoneEvent:
    return DoneEvent(
        record["text"], read_usage(record["usage"]), session, record["finish_reason"], record.get("output")
    )


def of_error(error: Exception) -> Record:
    kind = next((one.__name__ for one in type(error).__mro__ if _ERRORS.get(one.__name__) is one), "")
    message = str(error) if isinstance(error, FerruleError) else f"The worker failed with {describe(error)}"
    details = ("kind", "status", "retry_after", "request_id") if isinstance(error, ModelError) else ()
    return {"type": "error", "class": kind, "message": message, "details": {n: getattr(error, n) for n in details}}


def as_error(record: Record) -> FerruleError:
    return _ERRORS.get(record["class"], FerruleError)(record["message"], **record["details"])


def _files(records: list[Record]) -> tuple[File, ...]:
    return tuple(File(base64.b64decode(one["data"]), one["media_type"], one["name"]) for one in records)
