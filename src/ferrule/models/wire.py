"""What the adapters of the wire protocols share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import orjson

from ferrule.messages import AssistantMessage, Message
from ferrule.models.base import AFTER_REFUSAL, NO_SETTINGS, Part, Profile, Request
from ferrule.models.context_length import listed_length, loaded_in_lm_studio
from ferrule.models.encoding import History, Json, ToolList, dumps, strictness
from ferrule.models.framing import Framer
from ferrule.models.providers import Provider, origin
from ferrule.models.refused_settings import RefusedSettings
from ferrule.models.tool_schemas import fitted
from ferrule.models.transport import Decoder, Endpoint
from ferrule.tools import Tool

if TYPE_CHECKING:
    from ferrule.models.chat_template import TemplateCheck
    from ferrule.models.logins import Login

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")


@dataclass(frozen=True, slots=True)
class Target:
    """One model on one server."""

    provider: Provider
    model: str
    name: str
    """As `AssistantMessage.model` has it. Only a message with this name gets its opaque parts back."""
    profile: Profile
    url: str = field(repr=False)
    key: str | Login = field(repr=False)
    key_header: str
    """Empty for the protocol's own."""
    key_remedy: str


class Wire(ABC):
    """One protocol: how a request is written and its reply read."""

    key_header: ClassVar[str] = "authorization"
    headers: ClassVar[Mapping[str, str]] = {}
    framer: ClassVar[type[Framer]] = Framer
    models_path: ClassVar[str] = "models"
    extras: ClassVar[tuple[str, ...]] = ("top_k", "min_p", "chat_template_kwargs", "prompt_cache_key", "strict")
    """Those that it writes. Its requests hold no other: see `extras.py`."""
    efforts: ClassVar[Mapping[str, str]] = {}
    """The reasoning effort to try after one that the model refuses."""

    def __init__(self, target: Target) -> None:
        self.target, self.quirks = target, target.provider.quirks
        self._tools = ToolList()
        self._refused_settings = RefusedSettings(target.name, self.efforts)

    @abstractmethod
    def address(self) -> tuple[str, str]:
        """The base URL as this protocol's clients complete it, and the request's path below that."""

    @abstractmethod
    def write_body(self, request: Request) -> Json: ...

    @abstractmethod
    def write_turn(self, turn: Sequence[Message], asked: AssistantMessage) -> list[Json]:
        """One message, or all results of one step. It is called once for each.

        `asked` is the last reply. Some protocols repeat a call's name in its result, and with tool search that is not
        the tool that ran.
        """

    @abstractmethod
    def new_decoder(self, request: Request) -> Decoder: ...

    def write_tool(self, tool: Tool) -> Json:
        """In the form of chat completions, unless the protocol has its own."""
        return {"type": "function", "function": fitted(tool, self.quirks.schemas) | strictness(tool)}

    def ask(self, request: Request) -> AsyncGenerator[Part, None]:
        """As `send`, but a setting that the model refuses is left out."""
        settings = request.settings
        if settings is NO_SETTINGS or not (settings.reasoning_effort or {*settings.sampling().values()} - {None}):
            return self.send(request)
        return self._refused_settings.send(request, self.send)

    def send(self, request: Request) -> AsyncGenerator[Part, None]:
        return self.post(self.write_body(request), request, lambda: self.new_decoder(request))

    def post(self, body: Json, request: Request, new_decoder: Callable[[], Decoder]) -> AsyncGenerator[Part, None]:
        if extra := self.target.provider.body:
            body = _laid_over(body, extra)
        return self.endpoint.stream(dumps(body), new_decoder, request)

    async def check(self) -> str:
        """Azure lists models, but is asked for deployments, so its list says nothing about the name."""
        return await self.endpoint.check(self.models_path, None if self.is_azure() else self.target.model)

    async def context_length(self) -> int | None:
        return await listed_length(self.endpoint, self.models_path, self.target.model)

    async def context_in_use(self) -> int | None:
        """The size to keep a conversation within, for a server with the quirk `asks_context`."""
        return await loaded_in_lm_studio(self.endpoint, self.target.model)

    def is_azure(self) -> bool:
        _, host, _ = origin(self.target.url)
        return bool(host and (self.target.provider.key_header == "api-key" or host.endswith(_AZURE_HOSTS)))

    def history(self, request: Request, head: list[Json] | None = None) -> orjson.Fragment:
        memo = request.conversation.memo
        history: History = memo.get(self) or memo.setdefault(self, History())
        return history.encode(head or [], request.messages, self.write_turn)

    def tools(self, request: Request) -> orjson.Fragment:
        return self._tools.encode(request.tools, self.write_tool)

    def remedies(self) -> dict[str, str]:
        return {
            "key": f"{self.target.key_remedy} {self.target.provider.key_note}".strip(),
            "quota": "Add credit to the account, or choose another model.",
            "refusal": AFTER_REFUSAL,
            "not_found": f"Check the model's name, {self.target.model!r}, and the URL.",
            "unreachable": "Check the URL and that the server is running.",
            "overflow": "Start a new session, or give the server a larger context.",
        }

    @cached_property
    def endpoint(self) -> Endpoint:
        provider = self.target.provider
        headers = {**self.headers, **provider.headers}
        key_header = self.target.key_header or self.key_header
        endpoint = Endpoint(*self.address(), self.target.key, self.remedies(), key_header, headers)
        endpoint.new_framer = self.framer
        endpoint.is_llama_cpp, endpoint.vet_for_llama_cpp = provider.name == "llamacpp", self._vet_template
        endpoint.has_quota_per_minute = self.quirks.quota_per_minute
        return endpoint

    async def _vet_template(self, request: Request) -> None:
        model = {"model": self.target.model}  # one server may have several
        await self._template.vet(
            request, lambda path, body: self.endpoint.ask_beside(path, body and body | model, model)
        )

    @cached_property
    def _template(self) -> TemplateCheck:
        from ferrule.models.chat_template import TemplateCheck

        return TemplateCheck(self.target.name, self.target.profile)


def _laid_over(body: Json, extra: Mapping[str, Any]) -> Json:
    """Objects merge, and null removes a field."""
    merged = dict(body)
    for key, value in extra.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(merged.get(key), dict):
            merged[key] = _laid_over(merged[key], value)
        else:
            merged[key] = value
    return merged
