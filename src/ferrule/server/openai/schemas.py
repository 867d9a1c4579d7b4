"""Callers send the same schemas with every request, so each is compiled once."""

from __future__ import annotations

from ferrule.errors import SchemaError
from ferrule.models.encoding import dumps
from ferrule.runtime.output import Output
from ferrule.server.openai.body import Body, Function, invalid
from ferrule.server.openai.recent import Recent
from ferrule.support.threads import in_thread
from ferrule.tools import Tool

MOST_BYTES = 1024 * 1024
_ROOM = 4 * MOST_BYTES


class Schemas:
    def __init__(self) -> None:
        self._tools: Recent[bytes, Tool] = Recent(_ROOM)
        self._outputs: Recent[bytes, Output] = Recent(_ROOM)

    async def tools(self, body: Body) -> tuple[Tool, ...]:
        tools: dict[str, Tool] = {}
        size = 0
        for place, declared in enumerate(body.tools or ()):
            function = declared.function
            if function.name in tools:
                raise invalid(f"tools[{place}].function.name", f"{function.name!r} is there twice. Rename one.")
            key = dumps([function.name, function.description, function.parameters])
            if (size := size + len(key)) > MOST_BYTES:
                raise invalid("tools", "they take over 1 MiB. Send fewer or smaller ones.")
            if (tool := self._tools.get(key)) is None:
                tool = self._tools.keep(key, await _compiled(function, place), len(key))
            tools[function.name] = tool
        return tuple(tools.values())

    async def output(self, body: Body) -> Output | None:
        wanted = body.response_format
        if wanted is None or wanted.type == "text":
            return None
        if wanted.type == "json_object":
            schema = {"type": "object"}
        elif wanted.json_schema:
            schema = wanted.json_schema.value
        else:
            raise invalid("response_format.json_schema", 'give {"name": ..., "schema": {...}}.')
        if len(key := dumps(schema)) > MOST_BYTES:
            raise invalid("response_format", "the schema takes over 1 MiB. Send a smaller one.")
        try:
            return self._outputs.get(key) or self._outputs.keep(key, await in_thread(lambda: Output(schema)), len(key))
        except SchemaError as error:
            raise invalid("response_format", str(error)) from None


async def _compiled(function: Function, place: int) -> Tool:
    name, description, parameters = function.name, function.description or "", function.parameters or {}
    try:
        return await in_thread(lambda: Tool(name, description, parameters, _run_by_the_caller))
    except SchemaError as error:
        raise invalid(f"tools[{place}].function.parameters", str(error), "invalid_function_parameters") from None


def _run_by_the_caller(**_: object) -> None:
    raise AssertionError("the gateway runs no tool")
