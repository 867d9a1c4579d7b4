"""`local:` models. Nothing heavy is imported or contacted until one is prepared."""

import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from functools import partial

from ferrule.errors import FerruleError
from ferrule.messages import Usage
from ferrule.models.base import Model, ModelSettings, Part, Request
from ferrule.models.chat import chat_body
from ferrule.models.chat_template import TemplateCheck
from ferrule.models.local import guided, tiny
from ferrule.models.local.engine import Engine
from ferrule.models.local.header import Header, read_header
from ferrule.models.local.server import import_engine
from ferrule.models.local.step import Step
from ferrule.support.home import expand_user
from ferrule.support.threads import in_thread

CONTEXT_SIZE = 8192
_LAST_RESORT = "ferrule fell back to a tiny model, which may call a tool that nobody asked for"


@dataclass(frozen=True, slots=True)
class _Prepared:
    header: Header
    engine: Engine
    template: TemplateCheck


class LocalModel(Model):
    """A model that runs in this process.

    `source` is a .gguf file, `OWNER/REPO`, `OWNER/REPO:QUANT`, `OWNER/REPO/FILE.gguf`, or empty for the default.
    `confirm_download(repository, size_in_bytes)` is asked, on a worker thread, before a download of over 500 MB.
    """

    def __init__(self, source: str = "", *, confirm_download: Callable[[str, int], bool] | None = None) -> None:
        self.name = f"local:{source or 'default'}"
        self._source = "" if source == "default" else source
        self._confirm_download = confirm_download
        self._prepared: _Prepared | None = None
        self._preparing = threading.Lock()
        self.profile.file_types = ()  # the engine is given no projector for pictures

    def cost_of(self, usage: Usage) -> float:
        return 0.0

    async def prepare(self) -> None:
        """Find, download and convert the weights. Afterwards `name` says which model was taken."""
        await self._ready()

    async def check(self) -> str:
        import_engine()
        if self._is_file():
            await self._ready()
            return "is ready"
        return "has its engine; the weights are fetched on first use"

    async def context_length(self, settings: ModelSettings) -> int | None:
        """Nothing is downloaded for this. Until the weights are there, it is the size that the engine will ask for."""
        with suppress(FerruleError, OSError):
            if self._is_file():
                await self._ready()
        size = settings.context_size or CONTEXT_SIZE
        return min(size, self._prepared.header.context_length or size) if self._prepared else size

    def is_guided(self, settings: ModelSettings) -> bool:
        """Whether a grammar will hold this model's calls to the schemas. Valid after `prepare`."""
        if settings.guided is not None:
            return settings.guided
        return self._prepared is not None and tiny.is_smollm2(self._prepared.header)

    async def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        prepared = await self._ready()
        header, settings = prepared.header, request.settings
        size = settings.context_size or _default_context_size(header)
        step = Step(prepared.engine, settings, size, request.cacheable, request.extra or {})
        if not self.is_guided(settings):
            await prepared.template.vet(request, partial(prepared.engine.ask, step.context_size))
            parts = step.chat(self._native_body(request))
        elif tiny.is_tiny(header):
            parts = tiny.reply(step, request)
        else:
            parts = guided.reply(step, request)
        async with aclosing(parts):
            async for part in parts:
                yield part
        yield step.finish()

    async def aclose(self) -> None:
        if self._prepared is not None:
            await in_thread(self._prepared.engine.close)

    def _is_file(self) -> bool:
        return self._source.lower().endswith(".gguf") and expand_user(self._source).is_file()

    async def _ready(self) -> _Prepared:
        if self._prepared:
            return self._prepared
        cancelled = threading.Event()
        try:
            return await in_thread(lambda: self._prepare(cancelled))
        finally:
            cancelled.set()

    def _prepare(self, cancelled: threading.Event) -> _Prepared:
        with self._preparing:
            if self._prepared is None:
                import_engine()  # fail before the download, not after it
                from ferrule.models.local.weights import Fetcher

                source, path, is_last_resort = Fetcher(self._confirm_download, cancelled).fetch(self._source)
                prepared = _Prepared(read_header(path), Engine(path), TemplateCheck(f"local:{source}", self.profile))
                self.profile.context_size = _default_context_size(prepared.header)
                self.profile.learn_from_name(prepared.header.name)
                self.profile.doubt = _LAST_RESORT if is_last_resort else ""
                self.name, self._prepared = f"local:{source}", prepared
            return self._prepared

    def _native_body(self, request: Request) -> dict[str, object]:
        # The engine cannot force one tool by name, but it can require a call of the only tool.
        tools, required = guided.offered(request)
        settings = replace(request.settings, tool_choice="required" if required else None)
        body = chat_body(replace(request, tools=tools, settings=settings), self.name)
        if tools and self.profile.is_hasty and not request.settings.reasoning_effort:
            body = {"temperature": 0} | body  # chance would only add to its wrong calls
        return body if request.output_schema is None else body | guided.held_to(request.output_schema)


def _default_context_size(header: Header) -> int:
    return min(header.context_length or CONTEXT_SIZE, CONTEXT_SIZE)
