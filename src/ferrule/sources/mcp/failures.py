"""Say why a server cannot be used, and what to do about it."""

from __future__ import annotations

import httpx2
from mcp import ConnectionClosedError, MCPError
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, PreRegistrationRequiredError
from pydantic import ValidationError

from ferrule.errors import FerruleError
from ferrule.sources.mcp.guard import CANNOT_START
from ferrule.sources.mcp.remote import HttpRoute
from ferrule.sources.mcp.stdio import StdioRoute
from ferrule.support.redaction import describe

Route = StdioRoute | HttpRoute


class ServerUnavailable(FerruleError):
    """The server cannot be used just now. The message gives the cause and the remedy."""


def root_cause(error: BaseException) -> BaseException:
    """The SDK wraps errors in a group for each of its task groups, and network errors in its own."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error.__cause__ if isinstance(error, MCPError) and error.__cause__ else error


def may_be_wrong_endpoint(error: BaseException, route: Route) -> bool:
    """Whether something answered, but not as this transport would."""
    answered = isinstance(route, HttpRoute) and route.status not in (0, 401, 403, 429)
    return answered and not isinstance(error, OAuthError | FerruleError)


def explain(error: BaseException, route: Route) -> str:
    if isinstance(error, FerruleError):
        return str(error)
    if isinstance(error, OAuthError):
        return _explain_login(error)
    if isinstance(route, StdioRoute):
        if (words := route.last_words()).startswith(CANNOT_START):
            return f"{words}. Install that program, or give its full path as the command."
        cause = "it ended before it answered" if isinstance(error, ConnectionClosedError) else _summary(error)
        return f"{cause}. Check its command, args and env.{last_words(route)}"
    if route.status in (401, 403):
        return f"it refused the credentials (HTTP {route.status}). Check the key or token in its headers."
    if route.status == 429 or route.status >= 500:
        return f"it answered HTTP {route.status}. Try again later, or look at the server's log."
    if route.status >= 400:
        return f"it answered HTTP {route.status}. Check the URL, which usually ends in /mcp or /sse."
    if isinstance(error, httpx2.RequestError) and not route.status:
        return f"cannot connect ({_summary(error)}). Check the URL, and that the server is running."
    return f"{_summary(error)}. Check that the URL is that of an MCP server."


def last_words(route: Route | None) -> str:
    words = route.last_words() if isinstance(route, StdioRoute) else ""
    return f" Its standard error ends: {words}" if words else ""


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"


def _explain_login(error: OAuthError) -> str:
    if isinstance(error, AuthorizationRequiredError):
        return "it wants a login or a key. Run `ferrule doctor` in a terminal to log in, or put a valid key in headers."
    if isinstance(error, PreRegistrationRequiredError):
        return f"{error.issuer} takes only known clients. Register one, and set oauth.client_id and oauth.redirect_uri."
    return f"the login failed ({_summary(error)}). Check its oauth settings, or put a valid key in headers."


def _summary(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        return f"its answer is malformed ({first_fault(error)})"
    text = str(error) if isinstance(error, MCPError | OAuthError) else describe(error)
    return " ".join(text.split()).rstrip(".")
