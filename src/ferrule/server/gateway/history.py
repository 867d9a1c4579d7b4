"""The caller's messages made fit for a model, with what the caller's protocol had no place for put back."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from ferrule.messages import AssistantMessage, Message, RawCall, ToolCall, ToolResult, UserMessage
from ferrule.runtime.replies import new_call_id, storable_name
from ferrule.server.gateway.recent import Recent
from ferrule.server.gateway.turn import Turn, arguments_text
from ferrule.tools import Tool
from ferrule.tools.names import Names
from ferrule.tools.repair import fit_call

CALL_ID_BYTES = 12
"""An id is the key to a kept reply, so nobody must be able to guess it."""
_ROOM = 32 * 1024 * 1024
_ODD_IN_A_NAME = re.compile(r"[^\w.:/-]")
_KIMI_ID = "functions."
_ANY = Tool("any", "Takes any arguments.", {"additionalProperties": True}, lambda **_: None)
_ANY_NAMES = Names([_ANY])


class _Original(NamedTuple):
    gist: list[object]
    """Of the calls as the caller will send them back."""
    messages: Sequence[Message]


class Originals:
    """What the model really saw and wrote: signed replies, and the tries that the caller never heard of.

    Clients drop unknown fields but keep a call's id, so that is the key.
    """

    def __init__(self) -> None:
        self._kept: Recent[str, _Original] = Recent(_ROOM)

    def hand_out(self, calls: Sequence[ToolCall], exchange: Sequence[Message]) -> tuple[ToolCall, ...]:
        """The calls, under ids that no other reply has. `exchange` ends with the reply that made them."""
        handed = tuple(replace(call, id=new_call_id(CALL_ID_BYTES)) for call in calls)
        reply = exchange[-1]
        assert isinstance(reply, AssistantMessage)
        is_signed = reply.opaque or any(call.opaque or call.id.startswith(_KIMI_ID) for call in reply.calls)
        if len(handed) == len(reply.calls) > 0 and (is_signed or len(exchange) > 1):
            replies = [one for one in exchange if isinstance(one, AssistantMessage)]
            hidden = [(one.opaque, [call.opaque for call in one.calls]) for one in replies]
            gist = gist_of(as_sent_back(handed))
            self._kept.keep(handed[0].id, _Original(gist, exchange), len(repr((exchange, hidden, gist)).encode()))
        return handed

    def restore(self, sent_back: AssistantMessage) -> tuple[Sequence[Message], AssistantMessage]:
        """The earlier tries, and the reply. A signature holds only for the calls that it was made over."""
        original = self._kept.get(sent_back.calls[0].id) if sent_back.calls else None
        if original is None or original.gist != gist_of(sent_back.calls):
            return (), sent_back
        *tries, reply = original.messages
        assert isinstance(reply, AssistantMessage)
        is_same = tries or reply.text.strip() == sent_back.text.strip()
        return tries, reply if is_same else replace(reply, text=sent_back.text)


def later_instructions(text: str) -> UserMessage:
    """A system message in mid-conversation. Moved to the front, it would make the server read the whole prompt anew."""
    return UserMessage(text, automatic=True)


def is_later_instruction(message: Message) -> bool:
    return isinstance(message, UserMessage) and message.automatic


def history_of(turn: Turn, originals: Originals, *, keeps_later_instructions: bool = True) -> list[Message]:
    """Each step's results follow it in the order of its calls, and what the user said meanwhile follows those."""
    messages: list[Message] = []
    waiting: dict[str, list[tuple[int, ToolCall]]] = {}
    results: dict[int, ToolResult] = {}
    postponed: list[UserMessage] = []
    used_ids: set[str] = set()
    for index, message in _with_whole_replies(turn.messages):
        if isinstance(message, ToolResult):
            if message.id not in waiting:
                raise turn.invalid("result_id", "it answers no open call of the message before.", index)
            order, call = waiting[message.id].pop()
            results[order] = ToolResult(call.id, call.name, message.ok, message.text, message.files)
            if not waiting[message.id]:
                del waiting[message.id]
        elif isinstance(message, UserMessage):
            postponed += [message] if not message.automatic or (keeps_later_instructions and message.text) else []
        elif waiting:
            break
        else:
            tries, reply = originals.restore(message)
            used_ids.update(call.id for one in tries for call in getattr(one, "calls", ()))
            reply = _with_unique_ids(reply, used_ids)
            for order, written in reversed(list(enumerate(message.calls))):
                waiting.setdefault(written.id, []).append((order, reply.calls[order]))
            messages += [*tries, reply]
        if not waiting:
            messages += [results.pop(order) for order in sorted(results)]
            messages += postponed
            postponed.clear()
    if waiting:
        raise turn.invalid("messages", f"the call {min(waiting)[:80]!r} has no result. Follow it with one.")
    return _with_instructions_joined(messages, turn)


def _with_whole_replies(messages: Sequence[Message]) -> Iterator[tuple[int, Message]]:
    """Some protocols send a reply's reasoning, text and calls as messages of their own. Each keeps its first index."""
    for is_reply, group in groupby(enumerate(messages), lambda pair: isinstance(pair[1], AssistantMessage)):
        pairs = list(group)
        if not is_reply or len(pairs) == 1:
            yield from pairs
            continue
        parts = [part for _, part in pairs if isinstance(part, AssistantMessage)]
        text, reasoning = ("\n\n".join(filter(None, map(attrgetter(name), parts))) for name in ("text", "reasoning"))
        yield pairs[0][0], AssistantMessage(text, tuple(call for part in parts for call in part.calls), reasoning)


def _with_instructions_joined(messages: list[Message], turn: Turn) -> list[Message]:
    """Later instructions become part of their neighbour, since many chat templates want the roles to take turns."""
    if not (later := {id(one) for one in turn.messages if is_later_instruction(one)}):
        return messages
    groups: list[list[Message]] = []
    for message in messages:
        last = groups[-1] if groups else []
        follows_only_instructions = message.role == "user" and last and id(last[0]) in later and id(last[-1]) in later
        if follows_only_instructions or (id(message) in later and last and last[0].role != "assistant"):
            last.append(message)
        else:
            groups.append([message])
    joined = []
    for group in groups:
        texts = (f"<system>\n{one.text}\n</system>" if id(one) in later else one.text for one in group)
        own = next((one for one in group if id(one) not in later), UserMessage(""))
        joined.append(own if group == [own] else replace(own, text="\n\n".join(texts)))
    return joined


def earlier_call(id: str, name: str, arguments: Any) -> ToolCall:
    """A broken call from an earlier model must not end the conversation. Its result says what became of it."""
    name = storable_name(name) if _ODD_IN_A_NAME.search(name) else name
    return ToolCall(id, name, fit_call(RawCall(_ANY.name, arguments), _ANY_NAMES, ()).arguments)


def as_sent_back(calls: Sequence[ToolCall]) -> list[ToolCall]:
    """As they will be read from the caller's next request, but without their ids."""
    return [earlier_call("", call.name, arguments_text(call)) for call in calls]


def gist_of(calls: Sequence[ToolCall]) -> list[object]:
    return [(call.name, call.arguments) for call in calls]


def _with_unique_ids(reply: AssistantMessage, used: set[str]) -> AssistantMessage:
    """The new ids depend on the history alone, so that a provider's prompt cache still fits."""
    calls = []
    for call in reply.calls:
        calls.append(call if call.id and call.id not in used else replace(call, id=f"call_again_{len(used)}"))
        used.add(calls[-1].id)
    return reply if tuple(calls) == reply.calls else replace(reply, calls=tuple(calls))
