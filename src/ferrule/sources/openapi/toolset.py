"""Fetch a document when its tools are first asked for, and say why if that fails."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Sequence

from yarl import URL

from ferrule.errors import ConfigError, FerruleError
from ferrule.sources.openapi.api import Api, http_url
from ferrule.sources.openapi.credentials import Credentials
from ferrule.sources.openapi.document import MAX_DOCUMENT_BYTES, Document
from ferrule.sources.openapi.http import Request, label, same_site, send
from ferrule.sources.openapi.operations import portable
from ferrule.sources.specs import OpenApiSource
from ferrule.support.home import expand_user
from ferrule.support.redaction import redact
from ferrule.support.threads import in_thread
from ferrule.tools import Tool, Toolset
from ferrule.tools.toolset import Unavailable

FETCH_SECONDS = 30
RETRY_SECONDS = 300
_NOT_A_URL = "it is not an HTTP URL. Give one such as https://host/openapi.json."


class OpenApiToolset(Toolset):
    """A tool for each operation. The document is read once; one that could not be read is tried again later."""

    renames_on_clash = True

    def __init__(self, source: OpenApiSource) -> None:
        self._settings, self._credentials = source, Credentials(source)
        self._is_url = bool(re.match(r"\s*https?://", source.document, re.IGNORECASE))
        if self._is_url:
            try:
                url = http_url(source.document, _NOT_A_URL)
                self.source, name = redact(label(url), *self._credentials.secrets), url.host or ""
            except ConfigError:
                self.source, name = "an invalid URL", ""
        else:
            self._path = expand_user(source.document).absolute()
            self.source, name = source.document, self._path.stem
        self.name = source.name or portable(name) or "openapi"
        self._tools: tuple[Tool, ...] = ()
        self._next_try = 0.0
        self._locks: dict[asyncio.AbstractEventLoop, asyncio.Lock] = {}

    async def list_tools(self) -> Sequence[Tool]:
        if time.monotonic() >= self._next_try:
            async with self._locks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
                if time.monotonic() >= self._next_try:
                    await self._load()
            self._locks.clear()
        return self._tools

    async def _load(self) -> None:
        try:
            self._credentials.check()
            data, url = await self._fetch() if self._is_url else (await in_thread(self._read), None)
            api = await in_thread(lambda: Api(self._settings, Document(data), url, self._credentials))
        except FerruleError as error:
            faults, self._next_try = [("", str(error))], time.monotonic() + RETRY_SECONDS
        else:
            faults, self._next_try = api.faults, float("inf")
            self._tools = self._tools or tuple(api.tools)
        self.unavailable = tuple(
            Unavailable(name or self.name, redact(f"{self.source}: {why}", *self._credentials.secrets), self.source)
            for name, why in faults
        )

    def _read(self) -> bytes:
        try:
            with self._path.open("rb") as file:
                data = file.read(MAX_DOCUMENT_BYTES + 1)
        except (OSError, ValueError) as error:
            raise ConfigError(f"it cannot be read ({getattr(error, 'strerror', error)}). Check the path.") from None
        if len(data) > MAX_DOCUMENT_BYTES:
            raise ConfigError(f"it is over {MAX_DOCUMENT_BYTES:,} bytes. Give a document with fewer operations.")
        return data

    async def _fetch(self) -> tuple[bytes, URL]:
        """The document, and the URL that its relative servers start from."""
        url = http_url(self._settings.document, _NOT_A_URL)
        request, login = Request("GET", url), self._credentials.in_url(url)
        base = self._settings.base_url and http_url(self._settings.base_url, "base_url is not an HTTP URL. Correct it.")
        # A document often lies on another host than its API, so keys go there only if it asks and may be the API.
        keys = self._credentials.without_schemes() if not base or same_site(url, base) else []
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                reply = await send(request, login, MAX_DOCUMENT_BYTES)
                if reply.status in (401, 403) and keys:
                    reply = await send(request, [*login, *keys], MAX_DOCUMENT_BYTES)
        except TimeoutError:
            raise ConfigError(f"it did not arrive in {FETCH_SECONDS} s. Check the URL, or save it as a file.") from None
        if reply.status != 200:
            raise ConfigError(f"the server answered {reply.status_line}. Check the URL, and auth or headers.")
        moved = reply.url.with_user(url.user).with_password(url.password) if login else reply.url
        return reply.content.data, moved if same_site(url, reply.url) else url
