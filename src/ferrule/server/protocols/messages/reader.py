"""Read a Messages request into a `Turn`. Fields that are not named here are ignored."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field

from ferrule.messages import AssistantMessage, Message, UserMessage
from ferrule.models.encoding import Json, given
from ferrule.server.bodies import validated
from ferrule.server.errors import invalid
from ferrule.server.gateway.history import later_instructions
from ferrule.server.gateway.turn import Subject, ToolChoice, Turn
from ferrule.server.protocols.fields import CommonFields
from ferrule.server.protocols.messages.blocks import Content
from ferrule.server.protocols.messages.tools import Tools
from ferrule.server.protocols.messages.writer import MessagesWriter

# Claude Code's first line can change with each request, and would cost the server its cached prompt.
_BILLING_HEADER = re.compile(r"\A\s*x-anthropic-billing-header:.*\s*")
_BEGIN_WITH = "Begin your reply with exactly this text, and go on from there:\n\n"


class Sent(BaseModel):
    role: Literal["user", "assistant", "system"]
    content: Any = None


class Choice(BaseModel):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class Thinking(BaseModel):
    type: str
    budget_tokens: int | None = None


class Format(BaseModel):
    value: dict[str, Any] = Field(alias="schema")


class OutputConfig(BaseModel):
    effort: str | None = None
    format: Format | None = None


class Body(CommonFields):
    messages: list[Sent] = Field(min_length=1, fail_fast=True)
    system: Any = None
    tools: list[Any] | None = None
    tool_choice: Choice | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    output_format: Format | None = None
    max_tokens: int | None = Field(None, ge=1, lt=2**31)
    stop_sequences: list[str] | None = Field(None, max_length=64)


def read_request(value: Json) -> tuple[Turn, MessagesWriter]:
    if value.get("thread") is not None:  # if it were ignored, the next request would come without its history
        raise invalid("thread", "no conversation is kept here. Send all its messages.", "thread_unsupported_request")
    body = validated(Body, value)
    tools, choice = Tools(body.tools or []), body.tool_choice or Choice()
    instructions, placed = _conversation(body, tools)
    messages = [message for message, _ in placed] or [UserMessage(instructions)]
    prefill = _take_prefill(messages)
    offered = tools.offered(choice.name)
    wanted = (body.output_config and body.output_config.format) or body.output_format

    def field_name(subject: Subject, index: int) -> str:
        match subject:
            case "result_id":
                return f"{placed[index][1]}.tool_use_id"
            case "tool_name" | "tool_parameters":
                return f"{offered[index][1]}.{'name' if subject == 'tool_name' else 'input_schema'}"
            case "output":
                return "output_format" if wanted is body.output_format else "output_config.format"
        return subject

    turn = Turn(
        model=body.model,
        instructions=instructions if placed else "",
        messages=messages,
        tools=[tool for tool, _ in offered],
        tool_choice=_tool_choice(choice),
        one_call=bool(choice.disable_parallel_tool_use),
        settings=_settings(body),
        output=wanted.value if wanted else None,
        output_is_strict=bool(wanted),
        extra=body.extra,
        left_out=tuple(tools.left_out),
        excluded=tuple(tools.removed),
        field_name=field_name,
    )
    # A plain program reads `content[0].text`. One with tools looks at each block, and some models need theirs back.
    shows_thinking = body.thinking.type != "disabled" if body.thinking else bool(offered)
    return turn, MessagesWriter(turn.tools, prefill, streams=bool(body.stream), shows_thinking=shows_thinking)


def _conversation(body: Body, tools: Tools) -> tuple[str, list[tuple[Message, str]]]:
    """The instructions, and each message with its place in the request. `tools` learns what the messages change."""
    instructions = [_BILLING_HEADER.sub("", text) for text in Content().read(body.system, "system").texts]
    placed: list[tuple[Message, str]] = []
    for index, sent in enumerate(body.messages):
        where = f"messages[{index}].content"
        if sent.content is None and sent.role == "user":
            raise invalid(where, "give a string or a list of blocks.")
        content = Content().read(sent.content, where)
        if (content.calls and sent.role != "assistant") or (content.results and sent.role != "user"):
            raise invalid(where, "a tool_use belongs in an assistant message, and a tool_result in a user message.")
        tools.follow(content)
        if sent.role == "system" and not placed:
            instructions += content.texts
        else:
            placed += content.results
            placed += [(message, where) for message in _said(sent.role, content)]
    return "\n\n".join(filter(None, instructions)), placed


def _said(role: str, content: Content) -> Iterator[Message]:
    if role == "assistant":  # citations and thoughts split its text anywhere
        yield AssistantMessage(content.joined(""), tuple(content.calls), "".join(content.thoughts))
    elif role == "system":
        if text := content.joined("\n\n"):
            yield later_instructions(text)
    elif (text := content.joined("\n")) or content.files or not content.results:
        yield UserMessage(text, tuple(content.files))


def _take_prefill(messages: list[Message]) -> str:
    """A last message from the assistant begins the reply. Few servers can continue one, so the model is asked to."""
    last = messages[-1]
    if not isinstance(last, AssistantMessage) or last.calls:
        return ""
    if last.text.strip():
        messages[-1] = later_instructions(_BEGIN_WITH + last.text)
    elif len(messages) > 1:
        messages.pop()
    return last.text.strip()


def _tool_choice(choice: Choice) -> ToolChoice:
    if choice.type in ("auto", "none"):
        return ToolChoice(choice.type)
    if choice.type == "any":
        return ToolChoice("required")
    if not choice.name:
        raise invalid("tool_choice.name", "give the name of a tool.")
    return ToolChoice("required", choice.name)


def _settings(body: Body) -> Json:
    return given(
        max_tokens=body.max_tokens,
        temperature=body.temperature,
        top_p=body.top_p,
        stop=tuple(filter(None, body.stop_sequences or ())) or None,
        reasoning_effort=_effort(body.thinking, body.output_config.effort if body.output_config else None),
    )


def _effort(thinking: Thinking | None, effort: str | None) -> str | None:
    """In the words that most servers know."""
    if thinking and thinking.type == "disabled":
        return "none"
    if effort:
        return effort if effort in ("low", "medium") else "high"
    if thinking and (budget := thinking.budget_tokens):
        return "low" if budget < 4096 else "medium" if budget < 16_384 else "high"
    return None
