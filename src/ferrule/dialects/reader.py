"""Read a model's raw text, whole or as it streams, without being told its dialect."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ferrule.dialects.reading import Reading, raw_calls
from ferrule.dialects.transcript import Shown
from ferrule.messages import ToolCall
from ferrule.tools import Tool
from ferrule.tools.repair import fit_call
from ferrule.tools.schema import read_spec

ToolLike = Tool | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Problem:
    """An attempted tool call that must not run."""

    name: str
    """The tool's name. It is empty if the name could not be read."""
    text: str
    """What is wrong, in words that you can send back to the model."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's text, separated into its answer, its reasoning and its tool calls."""

    text: str
    """The text, without the reasoning and the tool calls."""
    reasoning: str
    """The model's reasoning."""
    calls: list[ToolCall]
    """The tool calls, repaired and validated."""
    problems: list[Problem]
    """The attempted calls that could not be repaired."""


def read_reply(text: str, tools: Iterable[ToolLike], *, cut_off: bool = False) -> Reply:
    """Find the tool calls in a model's text, in any dialect, and repair and validate them.

    Args:
        text: The model's whole reply.
        tools: The tools that the model may call.
        cut_off: Whether the model reached its token limit, so that an unfinished call may lack arguments.
    """
    reading = Reading(tuple(map(_as_tool, tools)))
    reading.chunks.append(text)
    return _reply(reading, cut_off)


class ReplyReader:
    """The streaming form of `read_reply`.

    Args:
        tools: The tools that the model may call.
        prefilled: Whether the prompt has already opened the reasoning block.
    """

    def __init__(self, tools: Iterable[ToolLike], *, prefilled: bool = False) -> None:
        self._reading = Reading(tuple(map(_as_tool, tools)), prefilled=prefilled)

    def feed(self, chunk: str) -> list[Shown]:
        """Take the next piece of text, and return the events that are safe to show now.

        A `RetractEvent` among them takes back the events before it.
        """
        return self._reading.feed(chunk)

    def flush(self) -> list[Shown]:
        """Return the events that were held back. Call this at the end of the text."""
        return self._reading.flush(self._reading.whole())

    def finish(self, *, cut_off: bool = False) -> Reply:
        """Return the reply, as `read_reply` would. It does not depend on how the text was split."""
        return _reply(self._reading, cut_off)


def _reply(reading: Reading, cut_off: bool) -> Reply:
    whole, names = reading.whole(), reading.names
    calls, problems = [], []
    offered = list(names.exact.values())
    for number, raw in enumerate(raw_calls(whole, cut_off=cut_off), 1):
        fitted = fit_call(raw, names, offered)
        name = fitted.tool.name if fitted.tool else raw.name
        if fitted.problem:
            problems.append(Problem(name, fitted.problem))
        else:
            calls.append(ToolCall(raw.id or f"call_{number}", name, fitted.arguments, fitted.repairs, raw.dialect))
    return Reply(whole.answer(), "".join(whole.reasoning).strip(), calls, problems)


def _as_tool(tool: ToolLike) -> Tool:
    if isinstance(tool, Tool):
        return tool
    spec = read_spec(tool)
    try:
        return _described(spec["name"], json.dumps(spec["parameters"]))
    except (TypeError, ValueError):
        return Tool(spec["name"], "", spec["parameters"], dict)


@lru_cache(maxsize=1024)
def _described(name: str, parameters: str) -> Tool:
    return Tool(name, "", json.loads(parameters), dict)
