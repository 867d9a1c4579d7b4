"""Callers send the same schemas with every request, so each is compiled once."""

from __future__ import annotations

from ferrule.errors import SchemaError
from ferrule.models.encoding import dumps
from ferrule.runtime.output import Output
from ferrule.server.gateway.recent import Recent
from ferrule.server.gateway.turn import DeclaredTool, Turn
from ferrule.support.threads import in_thread
from ferrule.tools import Tool

MOST_BYTES = 1024 * 1024
_ROOM = 4 * MOST_BYTES


class Schemas:
    def __init__(self) -> None:
        self._tools: Recent[bytes, Tool] = Recent(_ROOM)
        self._outputs: Recent[bytes, Output] = Recent(_ROOM)

    async def tools(self, turn: Turn) -> tuple[Tool, ...]:
        tools: dict[str, Tool] = {}
        size = 0
        for index, declared in enumerate(turn.tools):
            if declared.name in tools:
                raise turn.invalid("tool_name", f"{declared.name!r} is there twice. Rename one.", index)
            key = dumps(list(declared))
            if (size := size + len(key)) > MOST_BYTES:
                raise turn.invalid("tools", "they take over 1 MiB. Send fewer or smaller ones.")
            if (tool := self._tools.get(key)) is None:
                tool = self._tools.keep(key, await _compiled(turn, index), len(key))
            tools[declared.name] = tool
        return tuple(tools.values())

    async def output(self, turn: Turn) -> Output | None:
        if (schema := turn.output) is None:
            return None
        if len(key := dumps(schema)) > MOST_BYTES:
            raise turn.invalid("output", "the schema takes over 1 MiB. Send a smaller one.")
        try:
            return self._outputs.get(key) or self._outputs.keep(key, await in_thread(lambda: Output(schema)), len(key))
        except SchemaError as error:
            raise turn.invalid("output", str(error)) from None


async def _compiled(turn: Turn, index: int) -> Tool:
    try:
        return await in_thread(lambda: _tool(turn.tools[index]))
    except SchemaError as error:
        raise turn.invalid("tool_parameters", str(error), index, "invalid_function_parameters") from None


def _tool(declared: DeclaredTool) -> Tool:
    tool = Tool(declared.name, declared.description, declared.parameters, _run_by_the_caller, aliases=declared.aliases)
    tool.is_strict, tool.bare_parameter = declared.strict, declared.bare_parameter
    return tool


def _run_by_the_caller(**_: object) -> None:
    raise AssertionError("the gateway runs no tool")
