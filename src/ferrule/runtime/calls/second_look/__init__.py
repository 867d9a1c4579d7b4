"""Have a small model judge its own call before that can change anything.

With tools in its prompt, such a model calls one whatever the request says. Asked small questions about the call, with
no tools in sight, it mostly sees what is wrong. The call is then held, and the model chooses again.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from ferrule.errors import ModelError
from ferrule.messages import END_OF_SUMMARY, AssistantMessage, Message, ToolCall, ToolResult, UserMessage, doubted
from ferrule.models import Model, Request
from ferrule.runtime.budget import Budget
from ferrule.runtime.calls.checking import Refused, Valid
from ferrule.runtime.calls.second_look.questions import EFFECT, NOTHING, STATED, WANTED, Question
from ferrule.runtime.compaction.summary import charged_reply
from ferrule.tools import Tool

MOST_CHARS = 1500
"""Of what a question shows, which a CPU reads in about fifteen seconds."""
MOST_CHARS_OF_A_VALUE = 200

_HELD = "did not run, and nothing was changed."
_ADVICE = {"look": "First call another function to find out.", "stop": "Do not call it again. Answer the user."}


class _Objection(NamedTuple):
    reason: str
    advice: str = ""
    """For the model. With none, the user decides."""


class SecondLook:
    """Serves the calls of one reply. `request` is the one that they answer."""

    def __init__(self, model: Model, request: Request, budget: Budget) -> None:
        self._model, self._request, self._budget = model, request, budget
        messages = request.messages
        start = max((n for n, one in enumerate(messages) if one.role == "user" and not one.automatic), default=0)
        self._asked = _abridged(messages[start].text.rpartition(END_OF_SUMMARY)[2].strip(), MOST_CHARS)
        self._done = _results(messages[start:])
        self._facts = _facts([*messages[:start], *messages[start + 1 :]])
        self._only_reads: dict[str, bool] = request.conversation.memo.setdefault(SecondLook, {})
        self._passed: list[ToolCall] = []

    async def judge(self, one: Valid | Refused) -> Valid | Refused:
        if isinstance(one, Refused):
            return one
        call = one.call
        try:
            objection = await self._objection(call, one.tool) if await self._changes_things(call, one.tool) else None
        except ModelError as error:
            objection = _Objection(f"It could not be asked: {error}")
        if objection is None:
            self._passed.append(call)
            return one
        insists = any(_is_same(call, earlier) and _HELD in result.text for earlier, result in self._done)
        if objection.advice and not insists:
            return Refused(call, f"{call.name} {_HELD} {objection.reason} {objection.advice}", one.written)
        opaque = doubted(call.opaque, f"the model doubts its own call ({objection.reason.rstrip('.')})")
        written = one.written and replace(one.written, opaque=opaque)
        return one._replace(call=replace(call, opaque=opaque), written=written)

    async def _changes_things(self, call: ToolCall, tool: Tool) -> bool:
        """Few users mark a function `read_only`, and holding a look-up would make the model invent its result."""
        if tool.name not in self._only_reads:
            summary = _abridged(tool.description.partition("\n")[0])
            is_reading = tool.read_only or (await self._ask(call, EFFECT, tool.name, summary)).startswith("reads")
            self._only_reads[tool.name] = is_reading
        return not self._only_reads[tool.name]

    async def _objection(self, call: ToolCall, tool: Tool) -> _Objection | None:
        succeeded = [earlier for earlier, result in self._done if result.ok]
        changes = [earlier for earlier in [*succeeded, *self._passed] if not self._only_reads.get(earlier.name)]
        # After a change by another tool the same call is a new one, as when the tests follow an edit.
        if any(_is_same(call, one) for one in takewhile(lambda one: one.name == call.name, reversed(changes))):
            return _Objection("The same call has been made already.", _ADVICE["stop"])
        answer = await self._ask(call, WANTED, self._asked, self._known(), _written(call))
        if not (found := re.search(r"(.*?)\s*Verdict: (run|look|stop)", answer, re.DOTALL)):
            return _Objection("It gave no verdict.")
        if found[2] != "run":
            return _Objection(found[1], _ADVICE[found[2]])
        for name in () if succeeded else self._unseen_numbers(call, tool):  # from a result, any could be worked out
            in_digits = await self._ask(call, STATED, self._asked, name)  # the request may say "a dozen"
            if abs(call.arguments[name]) not in _numbers(in_digits):
                return _Objection(f"The {name} is a guess.", _ADVICE["look"])
        return None

    def _unseen_numbers(self, call: ToolCall, tool: Tool) -> list[str]:
        seen = _numbers(" ".join([self._request.instructions, *(one.text for one in self._request.messages)]))
        values = {name: value for name, value in call.arguments.items() if name in tool.parameters.get("required", ())}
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

    async def _ask(self, call: ToolCall, question: Question, *values: str) -> str:
        """The cost goes to the call. On the reply, it would pass for the size of the conversation."""
        own, messages = self._request.settings, question.messages(*values)
        settings = replace(own, temperature=0, max_tokens=question.most_tokens, reasoning_effort=None, stop=None)
        settings = replace(settings, tool_choice=None, prompt_template=None, guided=False)
        instructions = f"{question.instructions} /no_think"  # for a server on which SmolLM3 thinks by default
        asking = Request(messages, (), instructions, settings, self._request.limits, cacheable=len(messages) - 1)
        return (await charged_reply(self._model, asking, Budget(None, self._budget, call.id))).text.strip()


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
    return {(float if "." in one else int)(one) for one in re.findall(r"\d{1,99}(?:\.\d+)?", readings)}


def _is_same(one: ToolCall, other: ToolCall) -> bool:
    return (one.name, one.arguments) == (other.name, other.arguments)


def _written(call: ToolCall) -> str:
    pairs = (f"{key}={_abridged(json.dumps(value, ensure_ascii=False))}" for key, value in call.arguments.items())
    return f"{call.name}({', '.join(pairs)})"


def _abridged(text: str, most: int = MOST_CHARS_OF_A_VALUE) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"
