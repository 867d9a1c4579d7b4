"""Fetch a document when its tools are first asked for, and say why if that fails."""

from __future__ import annotations

import asyncio
import os
import re
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Self

from yarl import URL

from ferrule.errors import ConfigError, FerruleError
from ferrule.sources.openapi.api import Api, http_url
from ferrule.sources.openapi.credentials import Credentials
from ferrule.sources.openapi.document import MAX_DOCUMENT_BYTES, Document
from ferrule.sources.openapi.http import Request, label, same_site, send
from ferrule.sources.openapi.operations import portable
from ferrule.sources.options import HeaderFunction, checked_headers, patterns, text_mapping
from ferrule.sources.specs import OpenApiSource
from ferrule.sources.users import Users, hide_in_session, outside_a_run
from ferrule.support.home import expand_user
from ferrule.support.redaction import keys_in, redact, remember_while
from ferrule.support.threads import in_thread
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.toolset import Unavailable

FETCH_SECONDS = 30
RETRY_SECONDS = 300
_NOT_A_URL = "it is not an HTTP URL. Give one such as https://host/openapi.json."


class _SharedApis:
    """Each user fetches the document, since it may depend on who asks. Those who get the same one share its reading."""

    def __init__(self, source: OpenApiSource) -> None:
        self._source, self._lock = source, threading.Lock()
        self._cached = lru_cache(maxsize=4)(self._read)

    def api(self, data: bytes, url: URL | None, header_names: frozenset[str]) -> Api:
        with self._lock:
            return self._cached(data, url, header_names)

    def _read(self, data: bytes, url: URL | None, header_names: frozenset[str]) -> Api:
        nobody = replace(self._source, headers=dict.fromkeys(header_names, ""))
        return Api(nobody, Document(data), url, Credentials(nobody))


class OpenApi(Toolset):
    """A tool for each operation of an OpenAPI document.

    The document is read once. If it cannot be read, it is tried again later.

    Args:
        document: The document's path or URL.
        base_url: Where calls go, including any prefix such as `/v1`. The default is the document's first server.
        headers: HTTP headers to send with each call. To send each user's own token, give a function, sync or async,
            that takes the run's `Context`.
        auth: A dict with `token`, with `api_key`, or with `username` and `password`. The document's security schemes
            say where they are sent.
        include: The only operations to offer. Each pattern matches a tool's name, an `operationId`, `/path`, `METHOD
            /path` or `tag:NAME`, and may hold `*` and `?`.
        exclude: Patterns of the operations to leave out. This takes precedence over `include`.
        name: The name by which permission rules and listings refer to the API.
    """

    renames_on_clash = True
    _users: Users | None = None
    _keys = frozenset[str]()
    _credentials: Credentials
    missing_credentials = ""
    """For ferrule's own use: how to give the credentials that the document demands, if none are set."""

    def __init__(
        self,
        document: str | os.PathLike[str],
        *,
        base_url: str | None = None,
        headers: Mapping[str, str] | HeaderFunction | None = None,
        auth: Mapping[str, str] | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        name: str = "",
    ) -> None:
        if not (isinstance(document, str | os.PathLike) and os.fspath(document)):
            raise ConfigError("OpenApi needs the path or the URL of a document, such as https://host/openapi.json.")
        if base_url is not None:
            http_url(str(base_url), "base_url is not an HTTP URL. Give one such as https://host/v1.")
        source = OpenApiSource(
            document=os.fspath(document),
            name=name,
            base_url=base_url and str(base_url),
            headers={} if callable(headers) else checked_headers(headers or {}),
            auth=text_mapping("auth", auth or {}),
            include=patterns("include", include),
            exclude=patterns("exclude", exclude),
            in_code=True,
        )
        self._keys = keys_in(source.may_hold_keys())
        remember_while(self, self._keys)
        self._set_up(source)
        self._credentials.check()
        if callable(headers):
            self._users = Users(headers, partial(self._for_user, _SharedApis(source)))

    @classmethod
    def from_source(cls, source: OpenApiSource, shared: _SharedApis | None = None) -> Self:
        """For ferrule's own use. A fault in the options makes it unavailable."""
        toolset = cls.__new__(cls)
        cls._set_up(toolset, source, shared)
        return toolset

    def _set_up(self, source: OpenApiSource, shared: _SharedApis | None = None) -> None:
        self._settings, self._credentials, self._shared = source, Credentials(source), shared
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

    async def for_run(self, context: Context) -> Toolset:
        hide_in_session(context, self._keys)
        return await self._users.lend(context) if self._users else self

    async def aclose(self) -> None:
        if self._users:
            await self._users.aclose()

    async def list_tools(self) -> Sequence[Tool]:
        if self._users:
            self.unavailable = (outside_a_run(self),)
            return ()
        if time.monotonic() >= self._next_try:
            async with self._locks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
                if time.monotonic() >= self._next_try:
                    await self._load()
            self._locks.clear()
        return self._tools

    def _for_user(self, shared: _SharedApis, headers: dict[str, str]) -> Toolset:
        document = self._settings.document if self._is_url else str(self._path)
        toolset = OpenApi.from_source(replace(self._settings, document=document, headers=headers), shared)
        toolset.source = self.source
        return toolset

    def _build(self, data: bytes, url: URL | None) -> tuple[list[Tool], list[tuple[str, str]]]:
        if self._shared:
            api = self._shared.api(data, url, frozenset(self._settings.headers))
            return api.tools_with(self._credentials), api.faults
        api = Api(self._settings, Document(data), url, self._credentials)
        self.missing_credentials = next(iter(api.lacking.values()), "")
        return api.tools, api.faults

    async def _load(self) -> None:
        try:
            self._credentials.check()
            data, url = await self._fetch() if self._is_url else (await in_thread(self._read), None)
            tools, faults = await in_thread(lambda: self._build(data, url))
        except FerruleError as error:
            faults, self._next_try = [("", str(error))], time.monotonic() + RETRY_SECONDS
        else:
            self._next_try = float("inf")
            self._tools = self._tools or tuple(tools)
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
