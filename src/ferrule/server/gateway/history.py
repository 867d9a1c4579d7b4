"""The caller's messages made fit for a model, with what the caller's protocol had no place for put back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ferrule.messages import AssistantMessage, Message, RawCall, ToolCall, ToolResult
from ferrule.runtime.replies import new_call_id
from ferrule.server.gateway.recent import Recent
from ferrule.server.gateway.turn import Turn
from ferrule.tools import Tool
from ferrule.tools.names import Names
from ferrule.tools.repair import fit_call

CALL_ID_BYTES = 12
"""An id is the key to a kept reply, so nobody must be able to guess it."""
_ROOM = 32 * 1024 * 1024
_KIMI_ID = "functions."
_ANY = Tool("any", "Takes any arguments.", {"additionalProperties": True}, lambda **_: None)
_ANY_NAMES = Names([_ANY])


class Originals:
    """Replies as their providers wrote them. Clients drop unknown fields but keep a call's id, so that is the key."""

    def __init__(self) -> None:
        self._replies: Recent[str, AssistantMessage] = Recent(_ROOM)

    def hand_out(self, reply: AssistantMessage) -> tuple[ToolCall, ...]:
        """Its calls, under ids that no other reply has."""
        calls = tuple(replace(call, id=new_call_id(CALL_ID_BYTES)) for call in reply.calls)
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


def history_of(turn: Turn, originals: Originals) -> list[Message]:
    """Each step's results follow it in the order of its calls."""
    messages: list[Message] = []
    waiting: dict[str, list[tuple[int, ToolCall]]] = {}
    results: dict[int, ToolResult] = {}
    used_ids: set[str] = set()
    for index, message in enumerate(turn.messages):
        if isinstance(message, ToolResult):
            if message.id not in waiting:
                raise turn.invalid("result_id", "it answers no open call of the message before.", index)
            order, call = waiting[message.id].pop()
            results[order] = ToolResult(call.id, call.name, message.ok, message.text, message.files)
            if not waiting[message.id]:
                del waiting[message.id]
            if not waiting:
                messages += [results.pop(order) for order in sorted(results)]
        elif waiting:
            break
        elif isinstance(message, AssistantMessage):
            reply = _with_unique_ids(originals.restore(message), used_ids)
            for order, written in reversed(list(enumerate(message.calls))):
                waiting.setdefault(written.id, []).append((order, reply.calls[order]))
            messages.append(reply)
        else:
            messages.append(message)
    if waiting:
        raise turn.invalid("messages", f"the call {min(waiting)[:80]!r} has no result. Follow it with one.")
    return messages


def earlier_call(id: str, name: str, arguments: Any) -> ToolCall:
    """A broken call from an earlier model must not end the conversation. Its result says what became of it."""
    return ToolCall(id, name, fit_call(RawCall(_ANY.name, arguments), _ANY_NAMES, ()).arguments)


def _gist(reply: AssistantMessage) -> list[object]:
    return [(call.name, call.arguments) for call in reply.calls]


def _with_unique_ids(reply: AssistantMessage, used: set[str]) -> AssistantMessage:
    """The new ids depend on the history alone, so that a provider's prompt cache still fits."""
    calls = []
    for call in reply.calls:
        calls.append(call if call.id and call.id not in used else replace(call, id=f"call_again_{len(used)}"))
        used.add(calls[-1].id)
    return reply if tuple(calls) == reply.calls else replace(reply, calls=tuple(calls))
