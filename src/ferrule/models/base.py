"""What the loop needs from a model: a request goes in, and a stream of parts comes out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from ferrule.errors import ConfigError
from ferrule.events import NoticeEvent, ReasoningEvent, RetractEvent, TextEvent
from ferrule.limits import Limits
from ferrule.messages import Conversation, FinishReason, Message, RawCall, Usage
from ferrule.tools import Tool

UNCOUNTED = Usage(requests=1)
PICTURES, PDF = "image/", "application/pdf"
AFTER_REFUSAL = "Review the request, and what the agent has done so far, before you go on."
SAMPLING_SETTINGS = ("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty")


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSettings:
    """How a model should answer. A setting left at None is not sent, so the provider's default holds."""

    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    max_tokens: int | None = None
    context_size: int | None = None
    reasoning_effort: str | None = None
    tool_choice: str | None = None
    """`auto`, `none`, `required` or a tool's name. The last two bind only a run's first step, or it could not end."""
    guided: bool | None = None
    """Whether a grammar holds an embedded model's calls to the tools' schemas."""
    second_look: bool | None = None
    """Whether the model is asked to judge its own call before a tool that is not read-only runs."""
    repair: bool | None = None
    """With False, a call that needed repair or was written as text is refused."""
    dialect: str | None = None
    """List the tools in the prompt, in this dialect or, for `auto`, the family's. `native` reads no calls from text."""
    prompt_template: str | None = None
    reasoning_prefilled: bool | None = None
    """Whether the chat template opens the reasoning, so that a reply begins inside it."""
    stop: tuple[str, ...] | None = None

    def over(self, lower: ModelSettings) -> ModelSettings:
        """These settings where they are not None, and `lower` for the rest."""
        stated = {one.name: value for one in fields(self) if (value := getattr(self, one.name)) is not None}
        return self if lower is NO_SETTINGS else replace(lower, **stated)

    def sampling(self) -> dict[str, float | None]:
        """Under the names that OpenAI, Ollama and llama.cpp share."""
        return {name: getattr(self, name) for name in SAMPLING_SETTINGS}

    def __post_init__(self) -> None:
        if isinstance(self.stop, str):
            object.__setattr__(self, "stop", (self.stop,))
        if self.dialect:
            object.__setattr__(self, "dialect", self.dialect.strip().lower())
        if self.dialect not in (None, "", "auto", "native"):
            from ferrule.dialects.registry import writable

            writable(self.dialect)
        if self.prompt_template:
            from ferrule.dialects.templates import Template

            Template(self.prompt_template)
        for name in ("max_tokens", "context_size"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value > 0):
                raise ConfigError(f"{name} must be a whole number of tokens from 1 up, not {value!r}.")


NO_SETTINGS = ModelSettings()


@dataclass(frozen=True, slots=True)
class Request:
    messages: Sequence[Message]
    tools: tuple[Tool, ...] = ()
    instructions: str = ""
    settings: ModelSettings = field(default_factory=ModelSettings)
    limits: Limits = field(default_factory=Limits)
    conversation: Conversation = field(default_factory=Conversation)
    output_schema: Mapping[str, Any] | None = None
    """A JSON Schema to hold the reply to, if the model can. It comes only with turns that may not call tools."""
    cacheable: int | None = None
    """If set, the instructions, the tools and this many messages hold no conversation, and may be kept on disk."""
    extra: Mapping[str, Any] | None = None
    """Fields that a gateway's client sent for the model's server, such as `top_k`. One that it refuses is dropped."""


@dataclass(frozen=True, slots=True)
class Finish:
    """The end of a reply. A model with nothing to say here may leave it out."""

    reason: FinishReason = "stop"
    usage: Usage = UNCOUNTED
    opaque: Mapping[str, Any] | None = None
    text: str | None = None
    """The whole text, where that is not just the pieces joined."""
    model: str = ""
    """The model that answered, where that is not the one that was asked."""
    written: str | None = None
    """The text with the calls that were read from it still in place, if there were any."""


@dataclass(slots=True, kw_only=True)
class Profile:
    """What is known about how a model and its server treat calls and reasoning. ferrule adds what it learns."""

    takes_tools: bool = True
    """If not, the tools are listed in the prompt."""
    dialect: str | None = None
    """The dialect for that, if the model's name does not tell."""
    takes_schema: bool = True
    """If not, only the prompt holds an answer to `output_schema`."""
    file_types: tuple[str, ...] = (PICTURES, PDF)
    """The media types, or their beginnings, of the pictures and PDFs that it takes. It gets a note for any other."""
    native_calls: bool = False
    """Whether calls are sure to come back as calls, so that the text is not searched for any."""
    reasoning_prefilled: bool = False
    context_size: int | None = None
    """In tokens. A conversation is shortened before it gets there."""
    doubt: str = ""
    """Why its calls cannot be relied on, if so. Tools that are not read-only then ask first."""
    asks_context: bool = field(default=False, init=False)
    """Whether `prepare` learns `context_size` from the server, and so must come before a conversation is measured."""
    shows_calls: bool = field(default=True, init=False)
    """If not, its template lists the tools but loses earlier calls or results, so those are written as text."""
    is_hasty: bool = field(default=False, init=False)
    """Whether it is known to call tools against the request, and so needs `second_look`."""
    closes_reasoning_late: bool | None = field(default=None, init=False)
    announced: bool = field(default=False, init=False, repr=False)

    def learn_from_name(self, name: str) -> None:
        self.is_hasty |= "smollm3" in name.lower()


Part = TextEvent | ReasoningEvent | RetractEvent | NoticeEvent | RawCall | Finish


class Model(ABC):
    """Turns messages and tools into a stream of parts. One instance serves many runs at once."""

    name: str = "custom"
    reads_own_text = False
    """Whether it stands for other models, and reads the calls in each one's text itself."""

    @abstractmethod
    def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        """Yield text and reasoning as they come, then the calls, then `Finish`. Raise `ModelError` on failure."""

    @cached_property
    def profile(self) -> Profile:
        return Profile()

    def profile_of(self, answerer: str) -> Profile:
        """That of the model which `Finish.model` names, where this one stands for several."""
        return self.profile

    def is_guided(self, settings: ModelSettings) -> bool:
        """Whether a grammar holds the calls to the schemas. Valid after `prepare`."""
        return False

    async def context_length(self, settings: ModelSettings) -> int | None:
        """In tokens, or None if it is unknown. It may ask the model's server."""
        return settings.context_size or self.profile.context_size

    def cost_of(self, usage: Usage) -> float | None:
        """In US dollars, or None if the price is unknown. `Limits.max_cost` needs it."""
        return None

    async def check(self) -> str:
        """For `ferrule doctor`: raise if the model cannot work, or say how it stands. Nothing is generated."""
        return "is loaded"

    async def prepare(self) -> None:  # noqa: B027
        """Do any slow first-time work, such as a download, now rather than in the first request."""

    async def aclose(self) -> None:  # noqa: B027 - most models hold nothing
        """Free what the model holds. It may be used again afterwards."""


class WrapperModel(Model):
    """Another model in all but its stream. It does not own that model, so it does not close it."""

    def __init__(self, inner: Model) -> None:
        self.inner = inner

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def profile(self) -> Profile:
        return self.inner.profile

    def profile_of(self, answerer: str) -> Profile:
        return self.inner.profile_of(answerer)

    def is_guided(self, settings: ModelSettings) -> bool:
        return self.inner.is_guided(settings)

    async def context_length(self, settings: ModelSettings) -> int | None:
        return await self.inner.context_length(settings)

    def cost_of(self, usage: Usage) -> float | None:
        return self.inner.cost_of(usage)

    async def prepare(self) -> None:
        await self.inner.prepare()
