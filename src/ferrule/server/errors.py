"""Every failure as one status and one body, in OpenAI's shape unless a protocol brings its own."""

from __future__ import annotations

import errno
import logging
import math
import os
from collections.abc import Callable
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from ferrule.agents.hosting import NotOffered
from ferrule.errors import ConfigError, FerruleError, LimitError, ModelError, ModelErrorKind, StoreError
from ferrule.events import encode
from ferrule.sessions.store import SessionInUse
from ferrule.support.redaction import redact

log = logging.getLogger("ferrule")

# The provider's 401 is not the caller's: a client would take it for a wrong token.
_MODEL_FAILURES: dict[ModelErrorKind, tuple[int, str]] = {
    "key": (502, "provider_key"),
    "quota": (429, "insufficient_quota"),
    "rate_limit": (429, "rate_limit_exceeded"),
    "overflow": (400, "context_length_exceeded"),
    "not_found": (404, "model_not_found"),
    "refusal": (400, "content_filter"),
    "no_tools": (400, "tools_not_supported"),
    "unreachable": (502, "provider_unreachable"),
    "outage": (502, "provider_outage"),
    "request": (400, "provider_refused"),
}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class HttpError(FerruleError):
    def __init__(
        self, status: int, message: str, code: str, *, param: str | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param, self.retry_after = status, code, param, retry_after


def invalid(param: str, problem: str, code: str = "invalid_value") -> HttpError:
    return HttpError(400, f"{param}: {problem}", code, param=param)


def cut_off() -> HttpError:
    return HttpError(503, "The server stopped before this was done. Ask again when it is back.", "interrupted")


def out_of_files(code: str = "too_many_runs") -> HttpError:
    message = "The server is at its limit of open files. Try again soon. Its operator can raise `ulimit -Hn`."
    return HttpError(429, message, code, retry_after=1)


def as_http(error: BaseException) -> HttpError:
    """A bug is logged with its traceback, and the caller learns only its type."""
    match error:
        case HttpError():
            return error
        case OSError() | StoreError() | ModelError(kind="unreachable") if os.strerror(errno.EMFILE) in str(error):
            return out_of_files("too_many_open_files")  # tools took the reserve, and the work may have begun
        case HTTPException():
            code = "not_found" if error.status_code == 404 else "invalid_request"
            return HttpError(error.status_code, f"{error.detail}. /openapi.json lists the routes.", code)
        case NotOffered():
            return HttpError(404, str(error), "not_offered")
        case ConfigError():
            return HttpError(400, str(error), "invalid_request")
        case ModelError():
            status, code = _MODEL_FAILURES[error.kind]
            return HttpError(status, str(error), code, retry_after=error.retry_after)
        case LimitError():
            return HttpError(422, str(error), "limit_reached")
        case SessionInUse():
            return HttpError(409, str(error), "session_in_use", param="session")
        case StoreError():
            return HttpError(500, str(error), "store_failed")
        case FerruleError():
            return HttpError(500, str(error), "server_error")
    log.error("A request failed", exc_info=error)
    return HttpError(500, f"The server failed with {type(error).__name__}. Its log shows where.", "server_error")


def body_of(error: HttpError) -> dict[str, Any]:
    kind = "server_error" if error.status >= 500 else _TYPES.get(error.status, "invalid_request_error")
    return {"error": {"message": redact(str(error)), "type": kind, "code": error.code, "param": error.param}}


def response_to(failure: BaseException, error_body: Callable[[HttpError], object] = body_of) -> Response:
    error = as_http(failure)
    headers = dict(failure.headers or {}) if isinstance(failure, HTTPException) else {}
    if error.retry_after is not None:
        headers["retry-after"] = str(math.ceil(error.retry_after))
    if error.status == 401:
        headers["www-authenticate"] = "Bearer"
    return Response(encode(error_body(error)), error.status, headers, "application/json")
