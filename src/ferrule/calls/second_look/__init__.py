"""Have a small model judge its own call before that can change anything.

With tools in its prompt, such a model calls one whatever the request says. Asked small questions about the call, with
no tools in sight, it mostly sees what is wrong. The call is then held, and the model chooses again.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from ferrule.calls.checking import Refused, Valid
from ferrule.calls.second_look.questions import EFFECT, NOTHING, STATED, WANTED, Question
from ferrule.messages import NO_USAGE, AssistantMessage, Message, ToolCall, ToolResult, UserMessage, doubted
from ferrule.models import Model, Request
from ferrule.models.reply import whole_reply
from ferrule.tools import Tool

MOST_CHARS = 1500
"""Of what a question shows, which a CPU reads in about fifteen seconds."""
MOST_CHARS_OF_A_VALUE = 200

_HELD = "did not run, and nothing was changed."
_ADVICE = {"look": "First call another function to find out.", "stop": "Do not call it again. Answer the user."}


class SecondLook:
    """Serves the calls of one reply. `request` is the one that they answer."""

    def __init__(self, model: Model, request: Request) -> None:
        self.usage = NO_USAGE
        self._model, self._request = model, request
        messages = request.messages
        start = max((n for n, one in enumerate(messages) if one.role == "user" and not one.automatic), default=0)
        self._asked, self._done = _abridged(messages[start].text, MOST_CHARS), _results(messages[start:])
        self._only_reads: dict[str, bool] = request.conversation.memo.setdefault(SecondLook, {})
        self._passed: list[ToolCall] = []
        self._facts = _facts([*messages[:start], *messages[start + 1 :]])

    async def judge(self, one: Valid | Refused) -> Valid | Refused:
        if isinstance(one, Refused) or not await self._changes_things(one.tool):
            return one
        if not (objection := await self._objection(one.call, one.tool)):
            self._passed.append(one.call)
            return one
        call, (reason, verdict) = one.call, objection
        if not any(_is_same(call, earlier) and _HELD in result.text for earlier, result in self._done):
            return Refused(call, f"{call.name} {_HELD} {reason} {_ADVICE[verdict]}", one.written)
        # The model disagrees with itself, so the user decides.
        opaque = doubted(call.opaque, f"the model doubts its own call ({reason.rstrip('.')})")
        written = one.written and replace(one.written, opaque=opaque)
        return one._replace(call=replace(call, opaque=opaque), written=written)

    async def _changes_things(self, tool: Tool) -> bool:
        """Few users mark a function `read_only`, and holding a look-up would make the model invent its result."""
        if tool.name not in self._only_reads:
            summary = _abridged(tool.description.partition("\n")[0])
            is_reading = tool.read_only or (await self._ask(EFFECT, tool.name, summary)).startswith("reads")
            self._only_reads[tool.name] = is_reading
        return not self._only_reads[tool.name]

    async def _objection(self, call: ToolCall, tool: Tool) -> tuple[str, str] | None:
        """A reason, and a key of `_ADVICE`."""
        succeeded = [earlier for earlier, result in self._done if result.ok]
        changes = [earlier for earlier in [*succeeded, *self._passed] if not self._only_reads.get(earlier.name)]
        if changes and _is_same(call, changes[-1]):  # after another change, as when tests follow an edit, it is new
            return "The same call has just been made.", "stop"
        answer = await self._ask(WANTED, self._asked, self._known(), _written(call))
        if found := re.search(r"(.*?)\s*Verdict: (look|stop)", answer, re.DOTALL):
            return found[1], found[2]
        for name in () if succeeded else self._unseen_numbers(call, tool):  # from a result, any could be worked out
            if abs(call.arguments[name]) not in _numbers(await self._ask(STATED, self._asked, name)):  # "a dozen"
                return f"The {name} is a guess.", "look"
        return None

    def _unseen_numbers(self, call: ToolCall, tool: Tool) -> list[str]:
        seen = _numbers(" ".join([self._request.instructions, *(one.text for one in self._request.messages)]))
        values = {name: call.arguments.get(name) for name in tool.parameters.get("required", ())}
        return [name for name, value in values.items() if type(value) in (int, float) and abs(value) not in seen]

    def _known(self) -> str:
        """The latest facts that fit. Earlier turns count too, since "Yes, do that" leans on them."""
        kept: list[str] = []
        room = MOST_CHARS
        for fact in reversed(self._facts):
            if (room := room - len(fact := _abridged(fact, MOST_CHARS // 2))) < 0:
                break
            kept.insert(0, fact)
        return "\n".join(kept) or NOTHING

    async def _ask(self, question: Question, *values: str) -> str:
        own, messages = self._request.settings, question.messages(*values)
        settings = replace(own, temperature=0, max_tokens=question.most_tokens, reasoning_effort=None, stop=None)
        settings = replace(settings, tool_choice=None, prompt_template=None, guided=False)
        asking = Request(
            messages, (), question.instructions, settings, self._request.limits, examples=len(messages) - 1
        )
        reply = await whole_reply(self._model, asking)
        self.usage += reply.finish.usage
        return reply.text.strip()


def _facts(messages: Sequence[Message]) -> list[str]:
    calls = {result.id: call for call, result in _results(messages)}
    facts = []
    for message in messages:
        if isinstance(message, ToolResult):
            facts += [f"{_written(calls[message.id])} returned {message.text}"] if message.ok else []
        elif isinstance(message, UserMessage):
            facts += [] if message.automatic else [f"Earlier, the user said: {message.text}"]
        elif not message.calls:
            facts.append(f"I said: {message.text}")
    return facts


def _results(messages: Sequence[Message]) -> list[tuple[ToolCall, ToolResult]]:
    calls = {call.id: call for one in messages if isinstance(one, AssistantMessage) for call in one.calls}
    return [(_inner(calls[one.id], one.name), one) for one in messages if isinstance(one, ToolResult)]


def _inner(call: ToolCall, ran: str) -> ToolCall:
    """With tool search, the history holds the call of `call_tool`."""
    arguments = call.arguments.get("arguments")
    return call if call.name == ran else ToolCall(call.id, ran, arguments if isinstance(arguments, dict) else {})


def _numbers(text: str) -> set[float]:
    """A comma may part two numbers, group thousands or begin decimals."""
    readings = f"{text} {text.replace(',', '')} {text.replace(',', '.')}"
    return {float(number) for number in re.findall(r"\d+(?:\.\d+)?", readings)}


def _is_same(one: ToolCall, other: ToolCall) -> bool:
    return (one.name, one.arguments) == (other.name, other.arguments)


def _written(call: ToolCall) -> str:
    pairs = (f"{key}={_abridged(json.dumps(value, ensure_ascii=False))}" for key, value in call.arguments.items())
    return f"{call.name}({', '.join(pairs)})"


def _abridged(text: str, most: int = MOST_CHARS_OF_A_VALUE) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"
