"""What every request passes before a route sees it: its Host, its Origin, its key and the size of its body."""

from __future__ import annotations

import asyncio
import hashlib
import hmac
import ipaddress
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import ferrule.server.page as page
from ferrule.server.errors import HttpError, as_http, cut_off, out_of_files

MAX_BODY_BYTES = 32 * 2**20
IS_SURPLUS = "ferrule.is_surplus"
"""In the state of a connection for which the server has no room."""
_Headers = list[tuple[bytes, bytes]]
_STRICT: _Headers = [
    (b"content-security-policy", b"default-src 'none'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_NAME_AND_PORT = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::\d+)?")
_GATEWAY = "/v1/"
# Where a client ends up if its base URL has one /v1 too few, or one too many.
_ASTRAY = {
    **dict.fromkeys(("/chat/completions", "/responses", "/models"), "An OpenAI client's base URL must end in /v1."),
    "/v1/v1/messages": "An Anthropic client's base URL must not end in /v1.",
}
_KEY_HEADERS = "`Authorization: Bearer KEY` or `x-api-key: KEY`"
_HAS_TOKEN = "ferrule.has_token"
TOKEN_IS = "the server's token: FERRULE_TOKEN, or the end of the link that was printed at start"


def has_token(request: Request) -> bool:
    """If not, it came with the gateway key, which reaches models and no agent."""
    return bool(request.scope.get(_HAS_TOKEN))


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        token: str,
        gateway_key: str,
        hosts: Iterable[str],
        origins: Iterable[str],
        refusal: Callable[[str, BaseException], Response],
    ) -> None:
        """`refusal` words a failure for the clients of a path."""
        self._app, self._refusal = app, refusal
        self._token, self._gateway_key = token, gateway_key
        self._hosts = {"localhost", *map(_host_name, hosts)} - {""}
        self._origins = {origin.lower().rstrip("/") for origin in origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        added, has_begun = _STRICT + self._cors(headers), False

        async def send_strictly(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun, own = True, dict(message.get("headers", ()))
                message["headers"] = [*message.get("headers", ()), *(one for one in added if one[0] not in own)]
            await send(message)

        try:
            if is_surplus := scope.get("state", {}).get(IS_SURPLUS):
                added.append((b"connection", b"close"))
            app = self._admit(scope, headers)
            if is_surplus and scope["path"] != "/health" and app is self._app:
                await _read_ahead(receive)  # closing with the body unread would reset the connection
                raise out_of_files()
            if app is self._app and b"transfer-encoding" in headers:
                receive = await _read_ahead(receive)
            await app(scope, receive, send_strictly)
        except ClientDisconnect:
            pass
        except (Exception, asyncio.CancelledError) as error:  # uvicorn would log either with a traceback
            failure = cut_off() if isinstance(error, asyncio.CancelledError) else as_http(error)
            if not has_begun:
                await self._refusal(scope["path"], failure)(scope, receive, send_strictly)

    def _admit(self, scope: Scope, headers: dict[bytes, str]) -> ASGIApp:
        route = scope.get("method"), scope["path"]
        if route != ("GET", "/health"):
            self._check_addresses(headers)
            if route[0] == "OPTIONS" and headers.get(b"origin", "").lower() in self._origins:
                return _preflight(headers)  # browsers send these without the token
            given = _keys_in(headers)
            scope[_HAS_TOKEN] = _is_among(given, self._token)
            if (remedy := _ASTRAY.get(scope["path"])) and (scope[_HAS_TOKEN] or _is_among(given, self._gateway_key)):
                raise HttpError(404, f"There is no route {scope['path']}. {remedy}", "not_found")
            if not scope[_HAS_TOKEN]:
                if route == ("GET", "/"):  # a browser must load the page before it can send the token
                    return page.response(401)
                self._check_gateway_key(given, scope["path"])
            if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
                raise _too_large()
        return self._app

    def _check_addresses(self, headers: dict[bytes, str]) -> None:
        """A foreign page can point its own name at this server, but not an IP address."""
        host, origin = headers.get(b"host", "").lower(), headers.get(b"origin")
        name = _host_name(host)
        if name not in self._hosts and not _is_address(name):
            raise HttpError(403, f"The host {host[:200]!r} is not allowed. Add it with --allow-host.", "wrong_host")
        if origin is None or origin.lower() in self._origins or origin.lower() in (f"http://{host}", f"https://{host}"):
            return
        raise HttpError(403, f"The origin {origin[:200]!r} is not allowed. Add it with --allow-origin.", "wrong_origin")

    def _check_gateway_key(self, given: tuple[str, ...], path: str) -> None:
        is_for_gateway = path.startswith(_GATEWAY)
        if not _is_among(given, self._gateway_key):
            wanted = "the gateway key: FERRULE_GATEWAY_KEY, as set or as printed at start. An agent needs "
            message = f"{_KEY_HEADERS} must give {wanted if is_for_gateway else ''}{TOKEN_IS}."
            raise HttpError(401, message, "invalid_api_key")
        if not is_for_gateway:
            message = f"The gateway key reaches only the models under {_GATEWAY}. This needs {TOKEN_IS}."
            raise HttpError(403, message, "token_required")

    def _cors(self, headers: dict[bytes, str]) -> _Headers:
        if (origin := headers.get(b"origin", "")).lower() not in self._origins:
            return []
        return [
            (b"access-control-allow-origin", origin.encode("latin-1")),
            (b"access-control-expose-headers", b"retry-after, mcp-session-id"),
            (b"vary", b"origin"),
        ]


def _keys_in(headers: dict[bytes, str]) -> tuple[str, ...]:
    """Anthropic's clients use either header, and may fill the other with a key that was meant for Anthropic."""
    scheme, _, given = headers.get(b"authorization", "").partition(" ")
    return given.strip() if scheme.lower() == "bearer" else "", headers.get(b"x-api-key", "").strip()


def _is_among(given: tuple[str, ...], key: str) -> bool:
    """Digests are compared, so the time tells nothing of the key's length either."""
    wanted, *digests = (hashlib.sha256(one.encode()).digest() for one in (key, *given))
    return bool(key) and any(hmac.compare_digest(wanted, one) for one in digests)


def _host_name(host: str) -> str:
    """Without the port. Empty if it is no host."""
    found = _NAME_AND_PORT.fullmatch(host.lower())
    return found[1] or found[2] if found else ""


@lru_cache(maxsize=64)
def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _preflight(headers: dict[bytes, str]) -> Response:
    allowed = {
        "access-control-allow-methods": "GET, POST, DELETE",
        "access-control-allow-headers": headers.get(b"access-control-request-headers", ""),
        "access-control-max-age": "600",
    }
    return Response(status_code=204, headers=allowed)


async def _read_ahead(receive: Receive) -> Receive:
    """A chunked body states no length, so it is counted before any route can act on it."""
    body, has_more = bytearray(), True
    while has_more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise _too_large()
        has_more = message.get("more_body", False)
    unread = [{"type": "http.request", "body": bytes(body)}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _too_large() -> HttpError:
    return HttpError(413, f"The body is over {MAX_BODY_BYTES >> 20} MiB. Send fewer or smaller files.", "too_large")
