"""Send one request and read its reply, within a size limit. Credentials stay with the origin they were meant for."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import aiohttp
from yarl import URL

from ferrule.errors import ToolError
from ferrule.messages import File
from ferrule.models import pool
from ferrule.models.transport import proxy_for
from ferrule.sources.openapi.credentials import Credential
from ferrule.support.fetching import REDIRECTS, read_body
from ferrule.version import USER_AGENT

MAX_REDIRECTS = 5
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=20)  # the caller limits the whole
_HEADERS = {"user-agent": USER_AGENT, "accept": "application/json, */*;q=0.8"}


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    url: URL = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    body: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Reply:
    url: URL = field(repr=False)
    status: int
    status_line: str
    content: File
    charset: str | None
    headers: Sequence[tuple[str, str]] = field(repr=False)


async def send(request: Request, credentials: Sequence[Credential], limit: int) -> Reply:
    """Any status is a reply. No reply is a `ToolError`."""
    first = request
    try:
        for _ in range(MAX_REDIRECTS + 1):
            async with await _open(_signed(request, credentials)) as response:
                if response.status not in REDIRECTS or "location" not in response.headers:
                    return await _read(response, request.url, limit)
            moved = _redirected(request, response.status, response.headers["location"])
            if not same_site(request.url, moved.url):
                if moved.method not in ("GET", "HEAD") or moved.body:
                    raise ToolError(f"The API has moved to {label(moved.url)}. If that is right, set base_url.")
                moved, credentials = Request(moved.method, _without_keys(moved.url, credentials)), ()
            request = moved
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise ToolError(_explain(error, request.url, changes=first.method != "GET")) from None
    raise ToolError(f"{label(first.url)} redirected more than {MAX_REDIRECTS} times. Check the URL and auth.")


async def _open(request: Request) -> aiohttp.ClientResponse:
    return await (await pool.client()).request(
        request.method,
        request.url,
        headers=_HEADERS | request.headers,
        data=request.body,
        proxy=proxy_for(request.url),
        timeout=_TIMEOUT,
        allow_redirects=False,
        skip_auto_headers=("content-type",),
    )


def label(url: URL) -> str:
    return str(url.with_user(None).with_query(None).with_fragment(None))


def same_site(old: URL, new: URL) -> bool:
    """The same origin, or its move from HTTP to HTTPS."""
    ends = (old.scheme, old.port), (new.scheme, new.port)
    return old.host == new.host and (ends[0] == ends[1] or ends == (("http", 80), ("https", 443)))


def _signed(request: Request, credentials: Sequence[Credential]) -> Request:
    url, headers = _without_keys(request.url, credentials).with_user(None), dict(request.headers)
    for credential in credentials:
        name, value = credential.name, credential.value
        if credential.place == "query":
            url = url.extend_query({name: value})
        elif credential.place == "cookie" or name.lower() == "cookie":
            cookie = f"{name}={value}" if credential.place == "cookie" else value
            headers["cookie"] = "; ".join(filter(None, [cookie, headers.get("cookie")]))
        else:
            headers[name.lower()] = value
    return replace(request, url=url, headers=headers)


def _without_keys(url: URL, credentials: Sequence[Credential]) -> URL:
    """A redirect often repeats the query that it was sent."""
    return url.without_query_params(*(credential.name for credential in credentials if credential.place == "query"))


def _redirected(request: Request, status: int, location: str) -> Request:
    url = request.url.join(URL(location, encoded=location.isascii() and " " not in location))
    if url.scheme not in ("http", "https") or not url.host:
        raise ToolError(f"{label(request.url)} redirected to something that is not an HTTP URL.")
    if status == 303 or (status == 302 and request.method == "POST"):  # done, and the result is over there
        return Request("GET", url, {name: value for name, value in request.headers.items() if name != "content-type"})
    return replace(request, url=url)


async def _read(response: aiohttp.ClientResponse, url: URL, limit: int) -> Reply:
    status_line = f"{response.status} {response.reason or ''}".strip()
    if (data := await read_body(response, limit)) is None:
        raise ToolError(f"{label(url)} answered {status_line} with over {limit:,} bytes. Ask for less.")
    disposition = response.content_disposition
    name = (disposition and disposition.filename) or url.name
    media_type = response.content_type if "content-type" in response.headers or b"\0" in data else "text/plain"
    content = File(data, media_type, name.replace("\\", "/").rpartition("/")[2])
    return Reply(url, response.status, status_line, content, response.charset, list(response.headers.items()))


def _explain(error: Exception, url: URL, *, changes: bool) -> str:
    """aiohttp's own texts quote the URL with its query."""
    where = url.origin()
    if isinstance(error, aiohttp.ClientSSLError):
        return f"TLS to {where} failed ({error.os_error}). Check the URL's scheme, or set SSL_CERT_FILE."
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        number = error.errno or 0
        cause = os.strerror(number) if number > 0 else error.strerror or "no connection was made"
        proxy = " through the proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
        return f"Cannot reach {where}{proxy}: {cause}. Check the URL, and that the server is running."
    if not isinstance(error, aiohttp.ClientError | OSError):
        return f"The request to {where} cannot be made: {error}"
    remedy = "It may have done its work, so check before you call it again." if changes else "Try again."
    return f"No whole reply came from {where} ({type(error).__name__}). {remedy}"
