"""What a dialect is made of. A family's file fills these in, and the scanner and the prompt writer do the rest."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ferrule.dialects.source import Source

Marker = str | re.Pattern[str]
"""A tag given as text also matches with a namespace or suffix (`<x:tag>`), and with other bars and gaps."""

NAME = r"(?P<name>\w(?:[\w.:/-]|\\_){0,199})"
"""A tool's name, for use in a `Form`'s head."""


class Written(NamedTuple):
    """A call as it stands in the text."""

    name: str
    arguments: Any = None
    problem: str | None = None
    closed: bool = True
    """False if more arguments could have followed."""
    repairs: tuple[str, ...] = ()
    id: str = ""


class Found(NamedTuple):
    calls: list[Written]
    end: int
    answer: str | None = None
    """Some prompts have the model write its answer as a call."""


@dataclass(frozen=True)
class Form:
    """One way of writing a call: `head` is a regular expression, and `read` goes on from its match.

    A form with a `start`, the expression for its own marker, counts wherever it stands. One without needs a wrapper
    before it, or else must begin a line and name a known tool.
    """

    head: str
    read: Callable[[Source, re.Match[str]], Found | None]
    start: str = ""
    word: str = ""
    """The ordinary word that it begins with, if any. That is held back while streaming, and alone it is just text."""
    ends_reasoning: bool = False
    shared: bool = False
    """Whether many families use it. The call is then credited to the dialect of its wrapper."""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self.head)


@dataclass(frozen=True, kw_only=True)
class Writing:
    """How to describe tools, calls and results as text, for a model that has no tool support."""

    prompt: str
    """Added to the system prompt, with `{tools}` and `{tool_names}` filled in."""
    call: Callable[[str, Mapping[str, Any]], str]
    """A function that writes an earlier tool call as text, given the tool's name and the arguments."""
    json_call: Callable[[str, Mapping[str, Any]], str] | None = None
    """A function like `call` for arguments that `call` cannot write, such as a value that holds its closing tag."""
    tools: Callable[[Sequence[Mapping[str, Any]]], str] | None = None
    """A function that writes the list of tools from their specs. The default is one JSON definition on each line."""
    result: str = "<tool_response>\n{text}\n</tool_response>"
    """The template for a tool result, with `{text}` filled in."""
    stop: tuple[str, ...] = ("<tool_response>",)
    """Texts that end the model's reply, so that it does not make up a tool result."""
    thought: str = ""
    """The label before a remark that precedes a call."""
    answer: str = ""
    """The label before the final answer."""


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """The format in which one family of models writes tool calls as text.

    Every reply is read with all dialects at once, so a dialect lists only the markers that are its own.
    """

    name: str
    """The name by which the `dialect` setting chooses it."""
    wrappers: tuple[Marker, ...] = ()
    """Markers that come before a call, such as `<tool_call>`. The call itself may be in any dialect's form."""
    closers: tuple[Marker, ...] = ()
    """Markers that come after a call, such as `</tool_call>`."""
    forms: tuple[Form, ...] = ()
    """Ways of writing a call's name and arguments that no other dialect has."""
    reasoning: tuple[tuple[Marker | None, Marker | None], ...] = ()
    """Pairs of markers that open and close the reasoning."""
    answers: tuple[Marker, ...] = ()
    """Markers that begin the answer, and so end any reasoning."""
    separators: tuple[Marker, ...] = ()
    """Markers that are never shown. The text after one counts as the start of a line."""
    ends: tuple[Marker, ...] = ()
    """End-of-turn tokens that may leak into the text."""
    results: tuple[Marker, ...] = ()
    """Markers that begin a tool result or another speaker's turn. In a reply, the model has made that part up."""
    enclosures: tuple[Marker, ...] = ()
    """Markers that open the answer right after reasoning, or a result right after a call. Elsewhere they are text."""
    spellings: tuple[str, ...] = ()
    """How the markers given as expressions begin, unless with `<`, so that they are looked for and held back."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Words that begin a line, before a colon: each means `thought`, `final` or `result`."""
    writing: Writing | None = None
    """How to prompt a model to use this dialect. Without it, the dialect is only read."""
    models: str = ""
    """A regular expression for the names of the models that should be prompted this way."""
