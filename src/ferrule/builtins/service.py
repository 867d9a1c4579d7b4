"""Call an outside service from a tool: at its pace, within limits, and with errors that say what to do next.

Importing this module and making a `Service` are cheap. aiohttp loads at the first request.
"""

from __future__ import annotations

import asyncio
import html
import json
import logging
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from ferrule.errors import ConfigError, ToolError
from ferrule.messages import File
from ferrule.support.fetching import read_body
from ferrule.support.redaction import HIDDEN, holds_known, redact
from ferrule.support.text import decode
from ferrule.version import USER_AGENT

if TYPE_CHECKING:
    import aiohttp

log = logging.getLogger("ferrule")

Kind = Literal["key", "quota", "setup", "request", "busy", "outage", "silence"]
"""`busy` and `outage` are tried again. `silence` is a connection that failed or timed out."""
Fields = Mapping[str, Any]
"""Of a query or a form. None is left out, and a list repeats its name."""

_ADVICE: dict[Kind, str] = {
    "key": "Do not retry. Tell the user to check the key in {settings}.",
    "quota": "Do not retry. Tell the user that the quota is used up.",
    "setup": "Do not retry. Tell the user to check {settings}.",
    "request": "Change the arguments before you try again.",
    "busy": "Try again later.",
    "outage": "Try once more later, and tell the user if it fails again.",
    "silence": "Try once more, and then tell the user to check the network and {settings}.",
}
_KINDS: dict[int, Kind] = {401: "key", 402: "quota", 403: "key", 407: "setup", 408: "outage", 429: "busy"}
_DETAIL_CHARS = 400
_FIRST_PAUSE = 0.5
_LOCK_POLL = 0.05

_free_at: dict[tuple[str, str], float] = {}
"""When each service may next be called, by any tool on any thread."""
_free_at_lock = threading.Lock()
_in_use: dict[tuple[str, str], threading.Lock] = {}


class Fault(NamedTuple):
    kind: Kind
    detail: str


class ServiceError(ToolError):
    def __init__(self, message: str, kind: Kind) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True, slots=True)
class Response:
    service: Service
    status: int
    headers: Mapping[str, str] = field(repr=False)
    data: bytes = field(repr=False)
    charset: str | None

    def text(self) -> str:
        return decode(self.data, self.charset or "utf-8") or ""

    def json(self) -> Any:
        try:
            return json.loads(self.text())
        except (ValueError, RecursionError):
            raise self.service.error("outage", f"the reply is not JSON ({_words(self.text())})") from None

    def detail(self) -> str:
        """The status, and the service's own words from a JSON, HTML or plain body."""
        try:
            body = json.loads(self.text())
        except (ValueError, RecursionError):
            body = self.text()
        while isinstance(body, dict) and (keys := [key for key in ("error", "detail", "message") if body.get(key)]):
            body = body[keys[-1]]
        return f"HTTP {self.status}, {_words(str(body))}"


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    base_url: str = field(repr=False)
    settings: str
    """Where the user sets it up, such as `tools.web`."""
    _: KW_ONLY
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    params: Fields = field(default_factory=dict, repr=False)
    """Added to every query."""
    key: str = field(default="", repr=False)
    """The secret that `headers` or `params` carry. It is kept out of errors, and no redirect is followed with it."""
    timeout: float = 30
    max_bytes: int = 10_000_000
    interval: float = 0
    """Seconds between the starts of two requests, among all services of this name and URL."""
    one_at_a_time: bool = False
    """A request also waits, up to `max_wait`, for the one before it to end."""
    max_wait: float = 20
    """A request whose turn is further off than this is refused at once."""
    retries: int = 2
    diagnose: Callable[[Response], Fault | None] | None = None
    """Sees each reply first, for errors sent with HTTP 200 and statuses with a meaning of their own."""

    async def get(self, path: str = "", params: Fields | None = None, *, accept: Collection[int] = ()) -> Response:
        """Any status but 2xx and those in `accept` raises `ServiceError`. Quote a model's text in `path`."""
        refuse_keys(path, dict(params or {}))
        return await self._request("GET", path, params, dict, accept, repeatable=True)

    async def post(
        self,
        path: str = "",
        params: Fields | None = None,
        *,
        json: Any = None,
        form: Fields | None = None,
        files: Mapping[str, File] | None = None,
        accept: Collection[int] = (),
        repeatable: bool = False,
    ) -> Response:
        """Send `json`, or a `form` that is multipart if it has `files`. It is sent only once, unless `repeatable`."""
        refuse_keys(path, dict(params or {}), json, dict(form or {}))

        def body() -> dict[str, Any]:
            return {"json": json} if json is not None else {"data": _form(form or {}, files or {})}

        return await self._request("POST", path, params, body, accept, repeatable=repeatable)

    def error(self, kind: Kind, detail: str, advice: str = "") -> ServiceError:
        """What the model is told, without keys."""
        detail = redact(detail)
        for secret in filter(None, (self.key, unquote(urlsplit(self.base_url).password or ""))):
            detail = re.sub(_any_spelling(secret), HIDDEN, detail)
        detail = " ".join(detail.split())[:_DETAIL_CHARS].rstrip(".")
        advice = advice or _ADVICE[kind].format(settings=f"the settings under {self.settings}")
        return ServiceError(f"{self.name} failed: {detail}. {advice}", kind)

    async def turn(self) -> None:
        """Wait until a request is due. `get` and `post` do so themselves."""
        with _free_at_lock:
            now = time.monotonic()
            wait = max(_free_at.get((self.name, self.base_url), now) - now, 0)
            if wait > self.max_wait:
                raise self.error("busy", "it takes no more requests for now", _come_back(wait))
            _free_at[self.name, self.base_url] = now + wait + self.interval
        await asyncio.sleep(wait)

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        """The lock is polled, since its holder may be on another thread's event loop."""
        lock = _in_use.setdefault((self.name, self.base_url), threading.Lock())
        deadline = time.monotonic() + self.max_wait
        while not lock.acquire(blocking=False):
            if time.monotonic() > deadline:
                raise self.error("busy", "earlier requests to it have not ended", _come_back(self.max_wait))
            await asyncio.sleep(_LOCK_POLL)
        try:
            yield
        finally:
            lock.release()

    def _hold(self, seconds: float) -> None:
        with _free_at_lock:
            place = self.name, self.base_url
            _free_at[place] = max(_free_at.get(place, 0), time.monotonic() + seconds)

    async def _request(
        self,
        method: str,
        path: str,
        params: Fields | None,
        body: Callable[[], dict[str, Any]],
        accept: Collection[int],
        *,
        repeatable: bool,
    ) -> Response:
        from ferrule.models.failures import error_from_body

        attempt = 0
        unsure = "" if repeatable else "It may have done the work, so ask the user before you call it again."
        while True:
            async with self._alone() if self.one_at_a_time else nullcontext():
                await self.turn()
                response = await self._send(method, path, params, body(), unsure)
            fault = None if response.status in accept else self._fault(response)
            if fault is None:
                return response
            if fault.kind not in ("busy", "outage"):
                raise self.error(*fault)
            asked = error_from_body(response.status, "", response.headers).retry_after
            wait = _FIRST_PAUSE * 2**attempt if asked is None else asked
            self._hold(wait)
            if not repeatable or attempt >= self.retries or wait > self.max_wait:
                advice = unsure if fault.kind == "outage" else ""
                raise self.error(*fault, advice or (_come_back(asked) if asked else ""))
            attempt += 1
            log.info("%s answered HTTP %d. Trying again in %.1f s.", self.name, response.status, wait)

    def _fault(self, response: Response) -> Fault | None:
        if self.diagnose and (fault := self.diagnose(response)):
            return fault
        if response.status < 300:
            return None
        if response.status < 400:
            return Fault("setup", f"it has moved to {response.headers.get('location', '').partition('?')[0]}")
        return Fault(_KINDS.get(response.status, "request" if response.status < 500 else "outage"), response.detail())

    async def _send(self, method: str, path: str, params: Fields | None, body: dict[str, Any], unsure: str) -> Response:
        import aiohttp
        from yarl import URL

        from ferrule.models import pool
        from ferrule.models.transport import proxy_for

        try:
            base = URL(self.base_url)
            url = base.joinpath(path.lstrip("/"), encoded=True) if path else base
            url = url.with_query([*base.query.items(), *_pairs({**self.params, **(params or {})})])
            async with (
                asyncio.timeout(self.timeout),
                (await pool.client()).request(
                    method,
                    url,
                    headers={"user-agent": USER_AGENT} | {name.lower(): text for name, text in self.headers.items()},
                    proxy=proxy_for(url),
                    timeout=aiohttp.ClientTimeout(),
                    allow_redirects=method == "GET" and not self.key,
                    **body,
                ) as reply,
            ):
                data = await read_body(reply, self.max_bytes)
        except ConfigError as error:
            raise self.error("setup", str(error)) from None
        except TimeoutError:
            raise self.error("silence", f"no whole reply came in {self.timeout:g} s", unsure) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            unsent = isinstance(error, aiohttp.ClientConnectorError)
            raise self.error("silence", explain(error), "" if unsent else unsure) from None
        if data is None:
            raise self.error("request", f"the reply is over {self.max_bytes:,} bytes", unsure or "Ask for less.")
        return Response(self, reply.status, reply.headers, data, reply.charset)


def refuse_keys(*outgoing: object) -> None:
    """Call it on a model's words before they leave. `Service.get` and `Service.post` do so themselves."""
    if holds_known(outgoing):
        raise ToolError("Nothing was sent, since the request holds one of the user's keys. Leave the key out.")


def explain(error: Exception) -> str:
    """Why no reply came. aiohttp's own texts quote the URL with its query."""
    import aiohttp

    if isinstance(error, aiohttp.ClientSSLError):
        return f"TLS to {error.host} failed ({error.os_error})"
    if isinstance(error, aiohttp.ClientConnectorError):
        proxy = "the proxy " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
        return f"cannot reach {proxy}{error.host}:{error.port}"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy refused with HTTP {error.status}"
    return f"no whole reply came ({type(error).__name__})"


def _come_back(seconds: float) -> str:
    return f"Do not try again for {max(seconds, 1):,.0f} s."


def _words(body: str) -> str:
    """Gateways answer in HTML, whose title says the most."""
    if body.lstrip().startswith("<"):
        title = re.search(r"<title>([^<]+)", body, re.IGNORECASE)
        body = html.unescape(title[1] if title else re.sub(r"<[^<>]*>", " ", body))
    return body.strip() or "with no text"


def _any_spelling(secret: str) -> str:
    """A pattern for the secret, with any of its characters escaped as in a URL or in JSON."""

    def spellings(char: str) -> str:
        escaped = "".join(f"%(?:25)?{byte:02x}" for byte in char.encode())
        return rf"(?:(?i:{escaped})|\\?{re.escape(char)}{'|[+]' if char == ' ' else ''})"

    return "".join(map(spellings, secret))


def _pairs(fields: Fields) -> list[tuple[str, str]]:
    return [
        (name, str(item).lower() if isinstance(item, bool) else str(item))
        for name, value in fields.items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if item is not None
    ]


def _form(fields: Fields, files: Mapping[str, File]) -> aiohttp.FormData:
    import aiohttp

    form = aiohttp.FormData(_pairs(fields))
    for name, file in files.items():
        form.add_field(name, file.data, filename=file.name or name, content_type=file.media_type)
    return form
