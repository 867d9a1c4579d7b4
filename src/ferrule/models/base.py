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
    """How a model should answer. A setting that is None is not sent, so the provider's default applies."""

    temperature: float | None = None
    """How random the reply is. Lower values give more predictable replies."""
    top_p: float | None = None
    """Sample only from the most likely tokens whose probabilities add up to this value."""
    seed: int | None = None
    """The random seed, for chat completions, Ollama, Gemini and the embedded engine."""
    presence_penalty: float | None = None
    """Make tokens that have already appeared less likely. For chat completions, Ollama and the embedded engine."""
    frequency_penalty: float | None = None
    """Like `presence_penalty`, but the penalty grows each time that a token appears."""
    max_tokens: int | None = None
    """The largest number of tokens in one reply."""
    context_size: int | None = None
    """The size of the context window in tokens. Ollama and the embedded engine load the model with this size, and
    ferrule shortens a conversation before it outgrows it.
    """
    reasoning_effort: str | None = None
    """How much the model reasons before it answers, such as `none`, `low` or `high`."""
    tool_choice: str | None = None
    """`auto` lets the model decide whether to call a tool, and `none` forbids it. `required`, or the name of a tool,
    forces a call in the first step of a run.
    """
    guided: bool | None = None
    """Whether a grammar forces an embedded model's tool calls to match the tools' schemas."""
    second_look: bool | None = None
    """Whether the model is asked to check its own call before a tool that is not read-only runs."""
    repair: bool | None = None
    """Whether ferrule accepts tool calls that need repair or are written as text. It does by default."""
    dialect: str | None = None
    """Describe the tools in the system prompt, and ask for calls in this text format, such as `hermes` or `react`.
    `auto` picks the format of the model's family. `native` never reads tool calls from text.
    """
    prompt_template: str | None = None
    """Your own prompt for a model without tool support, with the placeholders `{tools}` and `{input}`."""
    reasoning_prefilled: bool | None = None
    """Whether the model's chat template opens the reasoning block, so that each reply begins inside it."""
    stop: tuple[str, ...] | None = None
    """Texts at which the model's reply ends."""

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
    """Everything that a `Model` gets for one reply."""

    messages: Sequence[Message]
    """The conversation so far. A long one may have been shortened."""
    tools: tuple[Tool, ...] = ()
    """The tools that the model may call. `Tool.spec` describes each one."""
    instructions: str = ""
    """The system prompt."""
    settings: ModelSettings = field(default_factory=ModelSettings)
    """How the model should answer."""
    limits: Limits = field(default_factory=Limits)
    """The run's limits, such as `model_timeout` and `retries`."""
    conversation: Conversation = field(default_factory=Conversation)
    """The conversation that this request belongs to."""
    output_schema: Mapping[str, Any] | None = None
    """A JSON Schema that the reply should match. It is set only when the model may not call tools."""
    cacheable: int | None = None
    """If set, the instructions, the tools and this many messages hold no conversation, and may be kept on disk."""
    extra: Mapping[str, Any] | None = None
    """Fields that a gateway's client sent for the model's server, such as `top_k`. One that it refuses is dropped."""


@dataclass(frozen=True, slots=True)
class Finish:
    """The last part of a model's reply. A `Model` may leave it out if the defaults are right."""

    reason: FinishReason = "stop"
    """`stop` for a complete reply, `length` if it reached the token limit, or `filter` if a filter cut it short."""
    usage: Usage = UNCOUNTED
    """The tokens that the request used."""
    opaque: Mapping[str, Any] | None = None
    """Data to store with the reply. The same model gets it back as `AssistantMessage.opaque`."""
    text: str | None = None
    """The reply's whole text, if it differs from the streamed pieces joined together."""
    model: str = ""
    """The name of the model that answered, if it is not the one that was asked."""
    written: str | None = None
    """The text as the model wrote it, if tool calls were read out of it."""


@dataclass(slots=True, kw_only=True)
class Profile:
    """What a model and its server can do. ferrule updates it with what it learns from their replies."""

    takes_tools: bool = True
    """Whether the model accepts tool definitions. If not, ferrule describes the tools in the system prompt."""
    dialect: str | None = None
    """The text format for tool calls in that case. By default it is chosen from the model's name."""
    takes_schema: bool = True
    """Whether the server can enforce `Request.output_schema`. If not, the schema is only in the prompt."""
    file_types: tuple[str, ...] = (PICTURES, PDF)
    """The media types, or their prefixes, of the images and PDFs that it accepts. Others are replaced by a note."""
    native_calls: bool = False
    """Whether tool calls always arrive as native calls, so that ferrule need not look for any in the text."""
    reasoning_prefilled: bool = False
    """Whether each reply begins inside the reasoning block, because the chat template opens it."""
    context_size: int | None = None
    """The size of the context window in tokens, if it is known. A conversation is shortened to fit it."""
    doubt: str = ""
    """Why the model's tool calls cannot be relied on. If it is set, tools that are not read-only ask for approval."""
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
"""Anything that `Model.stream` may yield."""


class Model(ABC):
    """The base class of all models. To add your own, subclass it and write `stream`.

    One instance serves many runs at once. To get a built-in model, call `load_model`.
    """

    name: str = "custom"
    """The model's name, as messages and listings show it."""
    reads_own_text = False
    """Whether it stands for other models, and reads the calls in each one's text itself."""

    @abstractmethod
    def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        """Yield one reply: text and reasoning as they arrive, then any `RawCall`s, and last a `Finish`.

        Write it as an async generator, and raise `ModelError` if the request fails.
        """

    @cached_property
    def profile(self) -> Profile:
        """What the model and its server can do."""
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
        """Return the cost of this usage in US dollars, or None if it is unknown. `Limits.max_cost` needs a cost."""
        return None

    async def check(self) -> str:
        """For `ferrule doctor`: raise if the model cannot work, or say how it stands. Nothing is generated."""
        return "is loaded"

    async def prepare(self) -> None:  # noqa: B027
        """Do any slow first-time work, such as a download, now rather than in the first request."""

    async def aclose(self) -> None:  # noqa: B027 - most models hold nothing
        """Free what the model holds, such as its weights. The model can still be used afterwards."""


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
