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
    """How to prompt a model that has no tool support."""

    prompt: str
    """Added to the system prompt, with `{tools}` and `{tool_names}` filled in."""
    call: Callable[[str, Mapping[str, Any]], str]
    json_call: Callable[[str, Mapping[str, Any]], str] | None = None
    """For arguments that `call` cannot carry, such as a raw value that holds its own closing tag."""
    tools: Callable[[Sequence[Mapping[str, Any]]], str] | None = None
    """The list of tools, from their specs. By default, one JSON definition a line."""
    result: str = "<tool_response>\n{text}\n</tool_response>"
    stop: tuple[str, ...] = ("<tool_response>",)
    thought: str = ""
    answer: str = ""
    """Labels for a remark before a call, and for the final answer."""


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How one family of models writes calls. All dialects are read at once, so each lists only what is its own."""

    name: str
    wrappers: tuple[Marker, ...] = ()
    """A call follows, in any dialect's form."""
    closers: tuple[Marker, ...] = ()
    forms: tuple[Form, ...] = ()
    reasoning: tuple[tuple[Marker | None, Marker | None], ...] = ()
    """Pairs of opener and closer."""
    answers: tuple[Marker, ...] = ()
    """The answer begins, so any reasoning has ended."""
    separators: tuple[Marker, ...] = ()
    """Never shown. What follows counts as the start of a line."""
    ends: tuple[Marker, ...] = ()
    """End-of-turn tokens that may leak into the text."""
    results: tuple[Marker, ...] = ()
    """A tool's result or someone else's turn begins. In a reply, that is made up."""
    enclosures: tuple[Marker, ...] = ()
    """Straight after reasoning this opens the answer, and after a call a result. Anywhere else it is text."""
    spellings: tuple[str, ...] = ()
    """How the markers given as expressions begin, unless with `<`, so that they are looked for and held back."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Words that begin a line, before a colon: each means `thought`, `final` or `result`."""
    writing: Writing | None = None
    models: str = ""
    """A regular expression for the names of the models that should be prompted this way."""
