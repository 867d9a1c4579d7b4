"""The caller's messages as ferrule's, with what OpenAI's format has no place for put back."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ferrule.messages import AssistantMessage, File, Message, RawCall, ToolCall, ToolResult, UserMessage
from ferrule.server.openai.body import Turn, invalid
from ferrule.server.openai.recent import Recent
from ferrule.tools import Tool
from ferrule.tools.names import Names
from ferrule.tools.repair import fit_call

_ROOM = 32 * 1024 * 1024
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[^;,]{1,200}){0,4};base64,", re.IGNORECASE | re.ASCII)
_KIMI_ID = "functions."
_ANY = Tool("any", "Takes any arguments.", {"additionalProperties": True}, lambda **_: None)
_ANY_NAMES = Names([_ANY])


def new_call_id() -> str:
    return f"call_{os.urandom(12).hex()}"


class Originals:
    """Replies as their providers wrote them. Clients drop unknown fields but keep a call's id, so that is the key."""

    def __init__(self) -> None:
        self._replies: Recent[str, AssistantMessage] = Recent(_ROOM)

    def hand_out(self, reply: AssistantMessage) -> tuple[ToolCall, ...]:
        """Its calls, under ids that no other reply has."""
        calls = tuple(replace(call, id=new_call_id()) for call in reply.calls)
        if calls and (reply.opaque or any(call.opaque or call.id.startswith(_KIMI_ID) for call in reply.calls)):
            size = len(repr((reply, reply.opaque, [call.opaque for call in calls])).encode())
            self._replies.keep(calls[0].id, reply, size)
        return calls

    def restore(self, sent_back: AssistantMessage) -> AssistantMessage:
        """A signature holds only for the calls that it was made over."""
        original = self._replies.get(sent_back.calls[0].id) if sent_back.calls else None
        if original is None or _gist(original) != _gist(sent_back):
            return sent_back
        return original if original.text.strip() == sent_back.text.strip() else replace(original, text=sent_back.text)


def read_history(turns: Sequence[Turn], originals: Originals) -> tuple[str, list[Message]]:
    """The instructions, and the rest. Each step's results follow it in the order of its calls."""
    instructions: list[str] = []
    messages: list[Message] = []
    waiting: dict[str, list[tuple[int, ToolCall]]] = {}
    results: dict[int, ToolResult] = {}
    used_ids: set[str] = set()
    for place, turn in enumerate(turns):
        if turn.role in ("system", "developer"):
            instructions.append(turn.text)
        elif turn.role == "tool":
            if (id := turn.tool_call_id or "") not in waiting:
                raise invalid(f"messages[{place}].tool_call_id", "it answers no open call of the message before.")
            order, call = waiting[id].pop()
            results[order] = ToolResult(call.id, call.name, True, turn.text, _files(turn, place))
            if not waiting[id]:
                del waiting[id]
            if not waiting:
                messages += [results.pop(order) for order in sorted(results)]
        elif waiting:
            break
        elif turn.role == "user":
            messages.append(UserMessage(turn.text, _files(turn, place)))
        else:
            reply = _with_unique_ids(originals.restore(_reply(turn)), used_ids)
            for order, written in reversed(list(enumerate(turn.tool_calls or ()))):
                waiting.setdefault(written.id, []).append((order, reply.calls[order]))
            messages.append(reply)
    if waiting:
        raise invalid("messages", f"the call {min(waiting)[:80]!r} has no result. Follow it with a tool message.")
    joined = "\n\n".join(filter(None, instructions))
    return (joined, messages) if messages else ("", [UserMessage(joined)])


def _reply(turn: Turn) -> AssistantMessage:
    calls = (ToolCall(one.id, one.function.name, _arguments(one.function.arguments)) for one in turn.tool_calls or ())
    return AssistantMessage(turn.text, tuple(calls), turn.reasoning_content or "")


def _arguments(written: Any) -> dict[str, Any]:
    """A broken call from an earlier model must not end the conversation. Its result says what became of it."""
    return fit_call(RawCall(_ANY.name, written), _ANY_NAMES, ()).arguments


def _gist(reply: AssistantMessage) -> list[object]:
    return [(call.name, call.arguments) for call in reply.calls]


def _with_unique_ids(reply: AssistantMessage, used: set[str]) -> AssistantMessage:
    """The new ids depend on the history alone, so that a provider's prompt cache still fits."""
    calls = []
    for call in reply.calls:
        calls.append(call if call.id and call.id not in used else replace(call, id=f"call_again_{len(used)}"))
        used.add(calls[-1].id)
    return replace(reply, calls=tuple(calls)) if calls else reply


def _files(turn: Turn, place: int) -> tuple[File, ...]:
    files = []
    for index, part in enumerate(turn.content):
        param = f"messages[{place}].content[{index}].{part.type}"
        if part.type == "image_url":
            files.append(_decoded(part.image_url, "", param))
        elif part.type == "file":
            files.append(_decoded(*((part.file.file_data, part.file.filename) if part.file else ("", "")), param))
    return tuple(files)


def _decoded(url: str, name: str, param: str) -> File:
    if not (head := _DATA_URL.match(url)):
        raise invalid(param, "this server fetches no URL and opens no file. Send data:MEDIA/TYPE;base64,DATA.")
    try:
        return File(base64.b64decode("".join(url[head.end() :].split()), validate=True), head[1].lower(), name)
    except ValueError:
        raise invalid(param, "the data is not valid base64. Encode the file again.") from None
