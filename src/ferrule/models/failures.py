"""Read a provider's error: what kind it is, whether waiting can help, and its own words in one line."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ferrule.errors import ModelError, ModelErrorKind

_OVERFLOW = re.compile(
    "context_length_exceeded|exceeds the context window|maximum context length|prompt is too long|exceed context limit"
    "|input token count.*exceeds the maximum|reduce the length of the messages|exceeded model token limit"
    "|exceeds the available context size|(?:greater|longer) than the context length|exceeds the context length"
    "|range of input length should be|prompt exceeds max length",
    re.IGNORECASE,
)
_TOOLS = r"(?<!parallel )\b(?:tools?(?:[ _](?:use|call(?:s|ing)?|choice))?|functions?(?:[ _]call(?:s|ing)?)?)\b"
_NO_TOOLS = re.compile(
    "only .{0,999} support tool|enable-auto-tool-choice|requires --jinja|no endpoints found that support tool"
    "|不支持.{0,4}(?:工具|函数|tool|function)"
    r"|(?:n[o']t support|unsupported|unknown|unrecogni[sz]ed|unexpected)[\w ]{0,30}?\W{1,4}"
    rf"{_TOOLS}(?![\[.]\w| (?:type|name|id))"
    rf"|{_TOOLS}\W{{1,4}}(?:\w+ ){{0,3}}(?:not (?:\w+ )?(?:supported|enabled|allowed|permitted)|unsupported)"
    r"|'loc': \['body', 'tools'\].{0,40}extra inputs",
    re.IGNORECASE,
)
_NO_SCHEMA = re.compile("response_format|json[ _]schema|structured output|grammar", re.IGNORECASE)
_QUOTA_CODES = ("insufficient_quota", "1113")  # both come as a 429; 1113 is Zhipu's
_STATUS_OF_CODE = {"invalid_request_error": 400, "rate_limit_exceeded": 429, "authentication_error": 401}


def error_from_body(status: int, body: Any, headers: Mapping[str, str]) -> ModelError:
    """`body` is the reply's JSON, or its text."""
    detail, codes = _read(body)
    kind: ModelErrorKind = "request"
    if status == 402 or any(code in _QUOTA_CODES for code in codes):
        kind = "quota"
    elif status == 429:
        kind = "rate_limit"
    elif _OVERFLOW.search(" ".join([detail[:2000], *codes])):
        kind = "overflow"
    elif status in (400, 404, 422, 500, 501) and _NO_TOOLS.search(detail[:2000]):
        kind = "no_tools"
    elif status in (404, 500, 501) and _NO_SCHEMA.search(detail[:2000]):
        kind = "request"  # waiting cannot help
    elif status in (401, 403):
        kind = "key"
    elif status == 404 or "model_not_found" in codes:
        kind = "not_found"
    elif status in (408, 409) or status >= 500:
        kind = "outage"
    return ModelError(detail, kind, status=status, retry_after=_retry_after(headers))


def error_in_stream(chunk: Mapping[str, Any]) -> ModelError:
    """An error that came after HTTP 200. With no status of its own it counts as the server's failure."""
    error = chunk["error"]
    stated = [error.get(key) for key in ("status_code", "code", "type")] if isinstance(error, dict) else []
    statuses = (_STATUS_OF_CODE.get(value) if isinstance(value, str) else value for value in stated)
    status = next((status for status in statuses if isinstance(status, int) and 400 <= status < 600), None)
    failure = error_from_body(status or 500, chunk, {})
    failure.status = status
    return failure


def _read(body: Any) -> tuple[str, list[str]]:
    if isinstance(body, list) and body:  # Gemini wraps its error in an array
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        title = re.search(r"<title>([^<]*)", str(error), re.IGNORECASE)  # a proxy's HTML page
        return title[1] if title else str(error), []
    codes = [str(error[key]) for key in ("code", "type") if error.get(key)]
    return str(error.get("message") or error.get("detail") or error), codes


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0)
    with suppress(KeyError, ValueError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return None
