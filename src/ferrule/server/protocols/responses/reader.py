"""Read a request for a response into a `Turn`. Fields that are not named here are ignored."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from ferrule.messages import UserMessage
from ferrule.models.encoding import Json, given
from ferrule.server.bodies import validated
from ferrule.server.errors import HttpError, invalid
from ferrule.server.gateway.turn import Subject, ToolChoice, Turn
from ferrule.server.guard import MAX_BODY_BYTES
from ferrule.server.protocols.fields import CommonFields
from ferrule.server.protocols.responses.items import Items
from ferrule.server.protocols.responses.kept import Kept, packed, unpacked
from ferrule.server.protocols.responses.tools import Tools
from ferrule.server.protocols.responses.writer import ResponsesWriter

_UNSUPPORTED = {
    "background": "a response is made while you wait. Leave it out.",
    "conversation": "this server keeps none. Send previous_response_id, or the whole input.",
    "prompt": "this server keeps no templates. Send instructions.",
    "top_logprobs": "they are not available here. Leave it out.",
}
_WHY_GONE = "This server keeps only recent ones, in memory, for the key that made them. Send the items themselves."


def _as_items(sent: object) -> object:
    return [{"role": "user", "content": sent}] if isinstance(sent, str) else [] if sent is None else sent


class Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    value: dict[str, Any] | None = Field(None, alias="schema")
    strict: bool | None = None


class Text(BaseModel):
    format: Format | None = None


class Reasoning(BaseModel):
    effort: str | None = None


class Body(CommonFields):
    input: Annotated[list[dict[str, Any]], BeforeValidator(_as_items)] = Field(default_factory=list)
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: Any = None
    parallel_tool_calls: bool | None = None
    text: Text | None = None
    reasoning: Reasoning | None = None
    metadata: dict[str, str] | None = None
    max_output_tokens: int | None = Field(None, ge=1, lt=2**31)


def read_request(kept: Kept, value: Json) -> tuple[Turn, ResponsesWriter]:
    body = validated(Body, value)
    for name, problem in _UNSUPPORTED.items():
        if value.get(name):
            raise invalid(name, problem, "unsupported_parameter")
    tools, asked = Tools(body.tools or []), []
    items = Items(tools)
    for item, path in _conversation(body, kept):
        items.read(item, path)
        if body.store is not False:
            asked.append(packed(item))
    turn = _turn(body, items, tools)

    def keep(id: str, output: list[Json]) -> None:
        if body.store is not False:
            kept.keep(id, asked, output)

    return turn, ResponsesWriter(_echo(body, tools, turn.tool_choice), tools, keep, streams=bool(body.stream))


def _conversation(body: Body, kept: Kept) -> Iterator[tuple[Json, str]]:
    """Each item with its place in the request. An id gives way to what it stands for."""
    if id := body.previous_response_id:
        if (earlier := kept.conversation(id)) is None:
            message = f"Previous response with id {id[:80]!r} not found. {_WHY_GONE}"
            raise HttpError(400, message, "previous_response_not_found", param="previous_response_id")
        yield from ((unpacked(one), "previous_response_id") for one in earlier)
    room = MAX_BODY_BYTES
    for index, item in enumerate(body.input):
        path, kind = f"input[{index}]", item.get("type")
        if kind == "item_reference" or (kind is None and "id" in item and "role" not in item):
            if not isinstance(id := item.get("id"), str):
                raise invalid(f"{path}.id", "give the id of an item of an earlier response.")
            if (found := kept.item(id)) is None:
                raise HttpError(
                    404, f"Item with id {id[:80]!r} not found. {_WHY_GONE}", "not_found", param=f"{path}.id"
                )
            if (room := room - len(found)) < 0:
                raise invalid("input", f"the items that it refers to take over {MAX_BODY_BYTES >> 20} MiB. Send fewer.")
            item = unpacked(found)
        yield item, path


def _turn(body: Body, items: Items, tools: Tools) -> Turn:
    instructions = "\n\n".join(filter(None, (body.instructions, *items.instructions)))
    if not (items.messages or instructions):
        raise invalid("input", "it holds no message. Give a text, or a list of items.")
    choice, wanted = tools.choose(body.tool_choice), (body.text and body.text.format) or Format.model_construct()
    if wanted.type == "json_schema" and wanted.value is None:
        raise invalid("text.format.schema", "give the JSON Schema that the answer must fit.")
    paths, tool_paths = items.paths, [one.path for one in tools.offered.values()]

    def field_name(subject: Subject, index: int) -> str:
        if subject in ("tool_name", "tool_parameters"):
            return f"{tool_paths[index]}.{subject.removeprefix('tool_')}"
        if subject == "result_id":
            return f"{paths[index]}.call_id"
        return {"messages": "input", "output": "text.format"}.get(subject, subject)

    return Turn(
        model=body.model,
        instructions=instructions if items.messages else "",
        messages=items.messages or [UserMessage(instructions)],
        tools=tools.declared(),
        tool_choice=choice,
        one_call=body.parallel_tool_calls is False,
        settings=given(
            temperature=body.temperature,
            top_p=body.top_p,
            max_tokens=body.max_output_tokens,
            reasoning_effort=body.reasoning and body.reasoning.effort,
        ),
        output={"text": None, "json_object": {"type": "object"}, "json_schema": wanted.value}[wanted.type],
        output_is_strict=bool(wanted.strict),
        extra=body.extra,
        left_out=tuple(tools.left_out),
        excluded=tools.excluded,
        field_name=field_name,
    )


def _echo(body: Body, tools: Tools, choice: ToolChoice) -> Json:
    """What a response repeats of its request. A hosted tool is not among it, and may hold a key."""
    same = ("instructions", "previous_response_id", "metadata", "temperature", "top_p", "max_output_tokens")
    return {name: getattr(body, name) for name in same} | {
        "tools": [one for one in body.tools or () if one.get("type") not in tools.left_out],
        "tool_choice": "auto" if choice.name in tools.left_out else body.tool_choice or "auto",
        "parallel_tool_calls": body.parallel_tool_calls is not False,
        "store": body.store is not False,
    }
