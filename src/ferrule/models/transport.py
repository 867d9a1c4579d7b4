"""Send one request to a model's server and stream the reply: keys, proxies, time-outs, retries and clear errors."""

from __future__ import annotations

import asyncio
import logging
import os
import random
import re
import traceback
import urllib.request
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Protocol

import aiohttp
from yarl import URL

from ferrule.errors import ConfigError, ModelError
from ferrule.events import RetractEvent
from ferrule.limits import Limits
from ferrule.models import pool
from ferrule.models.base import Finish, Part, Request
from ferrule.models.encoding import Json, dumps, loads
from ferrule.models.failures import Slip, error_from_body, with_passing_quota
from ferrule.models.framing import Framer
from ferrule.models.notices import logged_notice
from ferrule.models.slips import read_slip
from ferrule.support.redaction import provider_keys, redact, remember
from ferrule.version import USER_AGENT

if TYPE_CHECKING:
    from ferrule.models.logins import Credential, Login

log = logging.getLogger("ferrule")

FIRST_DELAY, LONGEST_DELAY = 0.5, 8.0
RETRIES_IF_NEVER_REACHED = 2  # such an address is more often mistyped than down
_MAX_ERROR_BYTES, _MAX_DETAIL_CHARS = 65_536, 400
_MAX_PAGES = 20
_REQUEST_IDS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid")
_PATIENCE_WITH_THINKING = 12  # times model_timeout: an hour by default
FAILURES = (ModelError, aiohttp.ClientError, OSError, ValueError, TypeError, LookupError, AttributeError)
_PUBLIC_HEADER = re.compile("anthropic-(version|beta)|user-agent|accept|content-type|(http-)?referer|x-title")
_SECRET_HEADER = re.compile("key|token|secret|auth|cookie|password")


class Decoder(Protocol):
    """Reads one reply in one wire format."""

    size: int
    ended: bool

    @property
    def is_thinking(self) -> bool:
        """Whether the server has said that the model reasons, which it may do without showing a word."""

    @property
    def is_filtered(self) -> bool:
        """Whether a filter has stopped the reply. That stands, however the stream then ends."""

    def read(self, chunk: Json) -> list[Part]: ...
    def finish(self) -> list[Part]: ...


class Endpoint:
    """One URL of one server. `remedies` holds advice for each kind of `ModelError`."""

    def __init__(
        self,
        base_url: str,
        path: str,
        key: str | Login,
        remedies: dict[str, str],
        key_header: str,
        headers: Mapping[str, str],
    ) -> None:
        base, (path, _, query) = _parse_url(base_url), path.partition("?")
        self._base = base.with_path(base.path.rstrip("/").removesuffix(path))
        self._url = self._base.joinpath(path[1:], encoded=True).with_query(base.query).update_query(query)
        self._query = base.query
        self._label = str(base.with_user(None).with_query(None))
        self._proxy = proxy_for(base)
        self._remedies = remedies
        headers = {name.lower(): value.strip() for name, value in headers.items()}
        self._login = None if isinstance(key, str) else key
        key = key if isinstance(key, str) else ""
        self._key_header = key_header.lower()
        self._secrets = (key, base.password or "", *base.query.values(), *_secrets_in(headers))
        remember(key)
        provider_keys.add(key)
        remember(base.password or "")
        self._headers = {"content-type": "application/json", "user-agent": USER_AGENT}
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"The key for {self._label} holds a character that no key has. {remedies['key']}")
        if key and key_header.lower() != "authorization":
            self._headers[key_header.lower()] = key
        elif key and not base.user:
            self._headers["authorization"] = f"Bearer {key}"
        self._headers |= headers
        self._reached = False
        self.new_framer = Framer
        self.has_quota_per_minute = False
        self.is_llama_cpp = False
        """Learned from a reply's headers, so that no other server is asked anything."""
        self.vet_for_llama_cpp: Callable[[Request], Awaitable[None]] | None = None

    async def stream(
        self, body: bytes, new_decoder: Callable[[], Decoder], request: Request
    ) -> AsyncGenerator[Part, None]:
        limits = request.limits
        timeout = _timeout(limits.model_timeout)
        if log.isEnabledFor(logging.DEBUG):
            log.debug("Request to %s: %s", self._label, redact(body.decode(), *self._secrets))
        if self.is_llama_cpp and self.vet_for_llama_cpp:
            await self.vet_for_llama_cpp(request)
        for attempt in range(limits.retries + 1):
            decoder, framer = new_decoder(), self.new_framer()
            headers: Mapping[str, str] = {}
            last_parts: list[Part] | None = None
            try:
                async with await self._request("POST", self._url, timeout, body) as response:
                    self._reached = True
                    headers = response.headers
                    if headers.get("server") == "llama.cpp" and response.status != 503 and self.vet_for_llama_cpp:
                        self.is_llama_cpp = True
                        await self.vet_for_llama_cpp(request)
                    if response.status != 200:
                        raise await _refusal(response)
                    while data := await _read_on(response, decoder, framer, limits):
                        for chunk in framer.feed(data):
                            for part in decoder.read(chunk):
                                yield part
                        if framer.done and response.content.is_eof():
                            break
                last_parts = _conclude(decoder, framer, limits)
            except Slip as slip:
                last_parts = [*read_slip(slip.written, redact(str(slip), *self._secrets), request), Finish()]
            except ConfigError:  # there is no key to send
                raise
            except FAILURES as failure:
                cause = _as_refusal(failure) if decoder.is_filtered else failure
                error = self._explain(cause, limits, headers, mid_stream=framer.streamed)
            if last_parts is not None:
                for part in last_parts:
                    yield part
                return
            if (delay := self._delay(error, attempt, limits, headers.get("x-should-retry"))) is None:
                raise error
            if decoder.size:
                yield RetractEvent("retry")
            level = logging.WARNING if delay > LONGEST_DELAY else logging.INFO
            kind = "unreached" if error.kind == "unreachable" and not self._reached else "retry"
            yield logged_notice(kind, f"{error} Trying again in {delay:.1f} s.", level)
            await asyncio.sleep(delay)

    async def check(self, path: str, model: str | None) -> str:
        """Ask for the server's list of models, which shows whether the URL, the key and the name are right."""
        try:
            names = await self.listed(path)
        except ConfigError:
            raise
        except FAILURES as error:
            raise self._explain(error, Limits(model_timeout=15), {}, mid_stream=False) from None
        if names is None:
            return f"has a server at {self._label}, which lists no models"
        if model is None:
            return f"has a server at {self._label}, which takes the key"
        # A server with one model often takes any name.
        if any(is_listed_as(model, name) for name in names) or (len(names) == 1 and path == "models"):
            return f"is served at {self._label}"
        offered = redact(", ".join(name.removeprefix("models/") for name in [*names][:10]), *self._secrets) or "none"
        raise ModelError(
            f"{self._label} does not list {model}. It lists {offered}. {self._remedies['not_found']}", "not_found"
        )

    async def listed(self, path: str) -> dict[str, Json] | None:
        """The server's models by name, or None if it has no list."""
        names: dict[str, Json] = {}
        page: dict[str, str] = {}
        for _ in range(_MAX_PAGES):
            async with await self.get(str(URL(path).update_query(page)), 15) as response:
                if response.status in (404, 405, 501):
                    return None
                if response.status != 200:
                    raise await _refusal(response)
                listed = loads(await response.read())
            listed = {"data": listed} if isinstance(listed, list) else listed
            entries = listed.get("data") or listed.get("models") or ()
            names |= {str(one.get("id") or one["name"]): one for one in entries}
            if token := listed.get("nextPageToken"):
                page = {"pageToken": token}
            elif listed.get("has_more") and names:
                page = {"after_id": [*names][-1]}
            else:
                break
        return names

    async def get(self, path: str, seconds: float) -> aiohttp.ClientResponse:
        below = URL(path)
        url = self._base.joinpath(below.path).with_query(self._query).update_query(below.query)
        return await self._request("GET", url, aiohttp.ClientTimeout(total=seconds))

    async def ask_beside(self, path: str, body: Json | None, query: Mapping[str, str]) -> Json:
        """A side question to a path beside the API's `/v1`. The answer is empty if that failed."""
        url = self._base.with_path(self._base.path.removesuffix("/v1").rstrip("/") + path)
        url = url.with_query(self._query).update_query(query)
        method, data = ("GET", None) if body is None else ("POST", dumps(body))
        with suppress(aiohttp.ClientError, OSError, ValueError, TypeError):
            async with await self._request(method, url, aiohttp.ClientTimeout(total=15), data) as response:
                return dict(loads(await response.read())) if response.status == 200 else {}
        return {}

    async def _request(
        self, method: str, url: URL, timeout: aiohttp.ClientTimeout, body: bytes | None = None
    ) -> aiohttp.ClientResponse:
        session = await pool.client()

        def send(credential: Credential | None) -> Awaitable[aiohttp.ClientResponse]:
            to, headers = url, self._headers
            if credential:
                to, proof = credential.applied(method, url, body, self._key_header)
                headers = headers | proof
            data = None if body is None else aiohttp.BytesPayload(body)
            # A redirect would turn a POST into a GET, or carry the conversation to another host.
            return session.request(
                method, to, data=data, headers=headers, proxy=self._proxy, timeout=timeout, allow_redirects=False
            )

        if not self._login:
            return await send(None)
        response = await send(credential := await self._login(None))
        # Amazon answers 403 to credentials that have expired.
        if response.status == 401 or (response.status == 403 and "x-amzn-errortype" in response.headers):
            with ExitStack() as refusal:
                refusal.callback(response.release)
                if (renewed := await self._login(credential)) != credential:
                    return await send(renewed)
                refusal.pop_all()
        return response

    def _delay(self, error: ModelError, attempt: int, limits: Limits, should_retry: str | None) -> float | None:
        """How long to wait for another try, if one can help. `should_retry` is the server's own word on that."""
        unreachable = error.kind == "unreachable" and not self._reached
        retries = min(limits.retries, RETRIES_IF_NEVER_REACHED) if unreachable else limits.retries
        can_pass = error.kind in ("rate_limit", "outage", "unreachable")
        if should_retry in ("true", "false"):
            can_pass = should_retry == "true" and (can_pass or error.kind == "request")
        if not can_pass or attempt >= retries:
            return None
        if error.retry_after is not None:
            return error.retry_after if error.retry_after <= limits.model_timeout else None
        return min(FIRST_DELAY * 2.0**attempt, LONGEST_DELAY) * random.uniform(0.75, 1)

    def _explain(self, error: Exception, limits: Limits, headers: Mapping[str, str], *, mid_stream: bool) -> ModelError:
        """The failure in one line: who failed, in their own words, and what to do."""
        if not isinstance(error, ModelError):
            if log.isEnabledFor(logging.DEBUG):
                log.debug("%s", redact("".join(traceback.format_exception(error)), *self._secrets))
            error = _from_exception(error, limits, mid_stream=mid_stream)
        elif error.kind == "outage" and error.status is None and not mid_stream and "endpoint" in str(error):
            error.kind = "not_found"  # LM Studio's word for a wrong path
        error = with_passing_quota(error, is_per_minute=self.has_quota_per_minute)
        detail = " ".join(redact(str(error), *self._secrets).split())[:_MAX_DETAIL_CHARS].rstrip(".")
        remedy = self._remedies.get(error.kind, "")
        where = self._label
        if self._proxy and error.kind in ("unreachable", "outage"):
            where += f" through the proxy {self._proxy.host}:{self._proxy.port}"
            remedy += " NO_PROXY lists the hosts to reach directly."
        if error.kind == "rate_limit" and error.retry_after:
            remedy = f"Try again in {error.retry_after:.0f} s."
        if error.kind == "unreachable":
            opening = f"Cannot reach {where}"
        else:
            opening = f"{where} answered {error.status}" if error.status else f"No usable reply from {where}"
        request_id = next(filter(None, map(headers.get, _REQUEST_IDS)), None)
        if request_id:
            request_id = redact(request_id, *self._secrets)[:100]
            detail += f" (request {request_id})"
        message = f"{opening}: {detail}. {remedy}".strip()
        return ModelError(
            message, error.kind, status=error.status, retry_after=error.retry_after, request_id=request_id
        )


def is_listed_as(model: str, name: str) -> bool:
    """An alias stands for a dated name."""
    return bool(re.fullmatch(rf"(models/)?{re.escape(model.removesuffix('-latest'))}(:latest|-latest|-\d{{8}})?", name))


@lru_cache(maxsize=8)
def _timeout(silence: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(sock_connect=min(silence, 20), sock_read=silence)


def _secrets_in(headers: Mapping[str, str]) -> list[str]:
    """Any header may hold one, alone or after a scheme such as Bearer."""
    found: list[str] = []
    for name, value in headers.items():
        if not (value.isprintable() and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)):
            raise ConfigError(f"The header {name!r} holds a character that no header may have. Correct it.")
        if not _PUBLIC_HEADER.fullmatch(name):
            found += [value, credential := value.rpartition(" ")[2]]
            if _SECRET_HEADER.search(name):
                remember(credential)
    return found


async def _read_on(response: aiohttp.ClientResponse, decoder: Decoder, framer: Framer, limits: Limits) -> bytes:
    """The next bytes of a reply, or none at its end."""
    _check_size(decoder.size + framer.held, limits)
    if framer.done:
        if not response.content.is_eof():  # the connection is reused only if its body was read to the end
            with suppress(TimeoutError, aiohttp.ClientError):
                await asyncio.wait_for(response.content.read(1024), 0.25)
        return b""
    stalled = framer.stalled_for(decoder.size) / limits.model_timeout  # keep-alive comments are silence too
    if stalled > 1 and (stalled > _PATIENCE_WITH_THINKING or not decoder.is_thinking):
        raise TimeoutError
    try:
        return await response.content.readany()
    except aiohttp.ClientError:
        if decoder.ended:
            return b""
        raise


def _conclude(decoder: Decoder, framer: Framer, limits: Limits) -> list[Part]:
    """The parts that are left when the body has ended."""
    parts: list[Part] = []
    for chunk in framer.close():
        parts += decoder.read(chunk)
        decoder.ended |= bool(decoder.size) and framer.document is not None
    _check_size(decoder.size, limits)
    if framer.document is not None and not decoder.ended:
        raise ValueError(framer.document)
    if not (framer.done or decoder.ended):
        raise ModelError("the reply stopped before its end", "outage")
    return parts + decoder.finish()


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.max_reply_size:
        raise ModelError(f"the reply is over {limits.max_reply_size:,} bytes. Set max_tokens, or raise max_reply_size")


async def _refusal(response: aiohttp.ClientResponse) -> ModelError:
    if location := response.headers.get("location"):
        return ModelError(f"it has moved to {location.partition('?')[0]}. Use that URL", status=response.status)
    data = b""
    while len(data) < _MAX_ERROR_BYTES and (more := await response.content.readany()):
        data += more
    try:
        body = loads(data)
    except ValueError:
        body = data.decode(errors="replace") or response.reason
    return error_from_body(response.status, body, response.headers)


def _as_refusal(failure: Exception) -> ModelError:
    said = str(failure) if isinstance(failure, ModelError) else "a filter stopped the reply"
    return ModelError(said, "refusal")


def _from_exception(error: Exception, limits: Limits, *, mid_stream: bool) -> ModelError:
    if isinstance(error, aiohttp.ClientSSLError):
        return ModelError(f"TLS failed ({error.os_error}). Check the URL's scheme, or set SSL_CERT_FILE")
    if isinstance(error, aiohttp.ClientConnectorError):
        number = error.os_error.errno or 0
        return ModelError(os.strerror(number) if number > 0 else error.strerror or "no connection", "unreachable")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return ModelError("the connection timed out", "unreachable")
    if isinstance(error, TimeoutError):
        return ModelError(f"it was silent for {limits.model_timeout:g} s (the limit model_timeout)", "outage")
    if isinstance(error, aiohttp.ClientResponseError):
        return ModelError(f"{error.status} {error.message}", "unreachable")
    if isinstance(error, aiohttp.ClientError | OSError):
        return ModelError("the connection broke", "outage")
    if mid_stream:
        return ModelError(f"part of the reply is unreadable ({error})", "outage")
    return ModelError(f"this is not a model's reply ({str(error)[:2000]})", "not_found")


def _parse_url(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    shown = redact(text.rpartition("@")[2].partition("?")[0])
    raise ConfigError(f"{shown!r} is not a server's URL. Give one such as http://localhost:8000/v1.")


def proxy_for(url: URL) -> URL | None:
    """Looked up once: aiohttp's `trust_env` does it in a thread for each request."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    if proxy.startswith("socks"):
        raise ConfigError("SOCKS proxies are not supported. Set HTTPS_PROXY to an HTTP proxy, or set NO_PROXY.")
    return _parse_url(proxy if "://" in proxy else f"http://{proxy}")
