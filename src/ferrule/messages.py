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
    """The file's content."""
    media_type: str = "application/octet-stream"
    """Its media type, such as `image/png`."""
    name: str = ""
    """Its file name, which may be empty."""

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> File:
        """Read a file from the disk. Its media type is guessed from its name."""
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
    """How many tokens were used, as the provider counted them. You can add two of these with `+`."""

    input_tokens: int = 0
    """All tokens sent to the model, including `cached_tokens` and `cache_write_tokens`."""
    output_tokens: int = 0
    """The tokens that the model generated."""
    cached_tokens: int = 0
    """The input tokens that were read from the provider's prompt cache."""
    requests: int = 0
    """The number of model requests."""
    cache_write_tokens: int = 0
    """The input tokens that were written to the provider's prompt cache."""

    @property
    def total_tokens(self) -> int:
        """The input and output tokens together."""
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        """The estimated cost in US dollars, or None if the price of any request is unknown."""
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
    """A tool call as the model wrote it, before it is repaired and validated. A `Model` yields these."""

    name: str
    """The tool's name."""
    arguments: str | Mapping[str, Any] | None = None
    """The arguments, as a dict or as JSON text."""
    id: str = ""
    """The provider's id for the call. If it is empty, ferrule makes one."""
    opaque: Mapping[str, Any] | None = None
    """Data that the provider wants back with the call, such as a signature."""
    problem: str | None = None
    """Why the call cannot be read, if that is already known."""
    repairs: tuple[str, ...] = ()
    """A description of each repair that has already been made."""
    dialect: str | None = None
    """The format in which the model wrote the call as text, or None for a native tool call."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A tool call, as the conversation stores it."""

    id: str
    """The call's id, which is unique in its session."""
    name: str
    """The tool's name."""
    arguments: dict[str, Any]
    """The arguments, after any repairs."""
    repairs: tuple[str, ...] = ()
    """A description of each repair that ferrule made to the call."""
    dialect: str | None = None
    """The format in which the model wrote the call as text, or None for a native tool call."""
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
    """A message from the user."""

    text: str
    """What the user wrote."""
    files: tuple[File, ...] = ()
    """The attached images and other files."""
    automatic: bool = False
    """True if ferrule wrote the message, for example to ask again for a valid structured output."""
    role: Literal["user"] = field(default="user", init=False, repr=False)


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    """One reply from the model."""

    text: str = ""
    """What the model said."""
    calls: tuple[ToolCall, ...] = ()
    """The tool calls that it made."""
    reasoning: str = ""
    """Its reasoning, if the provider shows it."""
    model: str = ""
    """The name of the model that replied."""
    usage: Usage = NO_USAGE
    """The tokens that this reply used."""
    opaque: Mapping[str, Any] | None = field(default=None, repr=False)
    """Reasoning and signatures in the provider's own format. Only the same model gets them back."""
    finish_reason: FinishReason = field(default="stop", repr=False)
    """`stop` for a complete reply, `length` if it reached the token limit, or `filter` if a filter cut it short."""
    role: Literal["assistant"] = field(default="assistant", init=False, repr=False)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The result of a tool call. Every call has exactly one."""

    id: str
    """The id of the tool call."""
    name: str
    """The tool's name."""
    ok: bool
    """False if the call failed or was refused."""
    text: str
    """The result or the error message, as the model reads it."""
    files: tuple[File, ...] = ()
    """The images or other files that the tool returned."""
    seconds: float = 0.0
    """How long the call took."""
    full_text: str | None = field(default=None, repr=False)
    """The whole text, if `text` had to be cut to `Limits.max_result_chars`."""
    usage: Usage = field(default=NO_USAGE, repr=False)
    """The tokens used by models that ran inside the call, such as a sub-agent's."""
    role: Literal["tool"] = field(default="tool", init=False, repr=False)


Message = UserMessage | AssistantMessage | ToolResult
"""Any message in a conversation. Tell them apart by their `role`, or with `isinstance` or `match`."""


@dataclass(eq=False)
class Conversation:
    """The conversation that a request belongs to. A `Model` can keep data in it for as long as the session lives."""

    id: str = ""
    """An identifier that is the same for all requests of the conversation."""
    memo: dict[object, Any] = field(default_factory=dict, repr=False)
    """A cache for models to use between steps, each under a key of its own. It is not stored."""
    notes: dict[str, Any] | None = field(default=None, repr=False)
    """JSON values that are stored with the session. It is None unless the session has a name in a store."""


def turns(messages: Sequence[Message]) -> Iterable[Sequence[Message]]:
    """Each message alone, except that one step's results stay together."""
    start = 0
    for end in range(1, len(messages) + 1):
        if end == len(messages) or not isinstance(messages[start], ToolResult) or messages[end].role != "tool":
            yield messages[start:end]
            start = end
