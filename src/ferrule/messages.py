"""A conversation as typed, immutable messages. No vendor's format appears here."""

from __future__ import annotations

import mimetypes
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, Literal

import ferrule.prices as prices

FinishReason = Literal["stop", "length", "filter"]
END_OF_SUMMARY = "</earlier_conversation>"
"""In a shortened conversation, what parts the summary from the request that it stands before."""
START_OF_FILES = "<attached_files>"
"""In a prompt as a model gets it, what parts the user's words from the texts and paths of their files."""
_DOUBT = "ferrule_doubt"
_NEWER_PICTURES = {".webp": "image/webp", ".heic": "image/heic", ".heif": "image/heif", ".avif": "image/avif"}


def media_type_of(name: str) -> str:
    """By the name's ending. Python's own table lacks some pictures, and a slim system has no other."""
    ending = Path(name).suffix.lower()
    return _NEWER_PICTURES.get(ending) or mimetypes.guess_type(f"/file{ending}")[0] or "application/octet-stream"


@dataclass(frozen=True, slots=True)
class File:
    """An image or any other file, attached to a prompt or returned by a tool."""

    data: bytes = field(repr=False)
    media_type: str = "application/octet-stream"
    name: str = ""

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> File:
        """Read a file, and take its media type from its name."""
        path = Path(path)
        return cls(path.read_bytes(), media_type_of(path.name), path.name)

    @property
    def is_image(self) -> bool:
        """Whether models can look at it. They cannot look at SVG."""
        return self.media_type.startswith("image/") and "svg" not in self.media_type

    def __str__(self) -> str:
        return f"[{self.name or 'file'}: {self.media_type}, {len(self.data):,} bytes]"


class _Charged:
    """Not a field, so that `dataclasses.asdict` and its like show only the counts."""

    __slots__ = ("_ledger",)


@dataclass(frozen=True, slots=True)
class Usage(_Charged):
    """Tokens as the provider counted them. `input_tokens` includes `cached_tokens` and `cache_write_tokens`."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    requests: int = 0
    cache_write_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        """An estimate in US dollars, or None unless the price of every request is known."""
        if not (charges := charges_of(self)):
            return None if self.requests or self.total_tokens else 0.0
        is_whole = sum(charge.requests for charge in charges) == self.requests
        return prices.total(charges) if is_whole else None

    def __add__(self, other: Usage) -> Usage:
        total = Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.requests + other.requests,
            self.cache_write_tokens + other.cache_write_tokens,
        )
        mine, others = getattr(self, "_ledger", ()), getattr(other, "_ledger", ())
        # Nested and not joined, so that adding one request does not copy all earlier ones.
        object.__setattr__(total, "_ledger", (mine, others) if mine and others else mine or others)
        return total

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and deepcopy would recurse through a nested ledger."""
        return charged, (astuple(self), charges_of(self))


def charged(counts: Iterable[int], charges: Iterable[prices.Charge]) -> Usage:
    """The usage with these fields, whose cost is that of `charges`."""
    usage = Usage(*counts)
    object.__setattr__(usage, "_ledger", tuple(charges))
    return usage


def charges_of(usage: Usage) -> list[prices.Charge]:
    charges, waiting = [], [getattr(usage, "_ledger", ())]
    while waiting:
        if isinstance(one := waiting.pop(), prices.Charge):
            charges.append(one)
        else:
            waiting += reversed(one)
    return charges


NO_USAGE = Usage()


@dataclass(frozen=True, slots=True)
class RawCall:
    """A call as the model wrote it. Nothing about it has been checked."""

    name: str
    arguments: str | Mapping[str, Any] | None = None
    id: str = ""
    opaque: Mapping[str, Any] | None = None
    problem: str | None = None
    """Why it cannot be read, if that is known already."""
    repairs: tuple[str, ...] = ()
    dialect: str | None = None


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One call as the history keeps it: its id is unique in the session and its arguments are valid JSON."""

    id: str
    name: str
    arguments: dict[str, Any]
    repairs: tuple[str, ...] = ()
    """What had to be changed in what the model wrote, in words."""
    dialect: str | None = None
    """The dialect, if the call was written as text."""
    opaque: Mapping[str, Any] | None = field(default=None, repr=False)
    """What the provider attached to the call, such as a signature. Only the same model gets it back."""

    @property
    def doubt(self) -> str:
        """Why its model cannot be relied on. It is stored with the call, so it holds whatever model resumes the run."""
        return self.opaque.get(_DOUBT, "") if self.opaque else ""


def doubted(opaque: Mapping[str, Any] | None, doubt: str) -> Mapping[str, Any]:
    """The opaque data of a call that is to ask first, for this reason, unless its tool is read-only."""
    return {**(opaque or {}), _DOUBT: doubt}


@dataclass(frozen=True, slots=True)
class UserMessage:
    text: str
    files: tuple[File, ...] = ()
    automatic: bool = False
    """Whether ferrule wrote it, as when it asks for a valid output again."""
    role: Literal["user"] = field(default="user", init=False, repr=False)


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    model: str = ""
    usage: Usage = NO_USAGE
    opaque: Mapping[str, Any] | None = field(default=None, repr=False)
    """Reasoning and signatures in the provider's own form. Only `model` gets them back."""
    finish_reason: FinishReason = field(default="stop", repr=False)
    role: Literal["assistant"] = field(default="assistant", init=False, repr=False)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The one answer to a call. `text` is what the model reads."""

    id: str
    name: str
    ok: bool
    text: str
    files: tuple[File, ...] = ()
    seconds: float = 0.0
    full_text: str | None = field(default=None, repr=False)
    """The whole text, when `text` had to be cut."""
    usage: Usage = field(default=NO_USAGE, repr=False)
    """Of the models that ran inside the call, such as a team member's."""
    role: Literal["tool"] = field(default="tool", init=False, repr=False)


Message = UserMessage | AssistantMessage | ToolResult


@dataclass(eq=False)
class Conversation:
    """Which conversation a request belongs to. It lives as long as its session."""

    id: str = ""
    memo: dict[object, Any] = field(default_factory=dict, repr=False)
    """What models keep from step to step, each under a key of its own. All of it can be made again."""
    notes: dict[str, Any] | None = field(default=None, repr=False)
    """JSON values that are stored with the session. None unless it is a named session in a store."""


def turns(messages: Sequence[Message]) -> Iterable[Sequence[Message]]:
    """Each message alone, except that one step's results stay together."""
    start = 0
    for end in range(1, len(messages) + 1):
        if end == len(messages) or not isinstance(messages[start], ToolResult) or messages[end].role != "tool":
            yield messages[start:end]
            start = end
