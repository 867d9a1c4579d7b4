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
_BAD_FILE = re.compile(
    r"image input|(?:invalid|unsupported|empty)_(?:base64_)?image|image_(?:file_)?(?:too_|parse_)"
    "|(?:load|decode|process|identify) (?:the )?image|not a multimodal model",
    re.IGNORECASE,
)
OUT_OF_TURN = re.compile("roles must alternate|role 'user' after role 'tool'|successive user", re.IGNORECASE)
_BAD_KEY = re.compile("api.key.(?:not valid|expired|invalid)|invalid.api.key|incorrect api key", re.IGNORECASE)
_NO_CREDIT = re.compile(
    "insufficient.(?:quota|balance|credit)|credit balance is too low|reached your specified .{0,20}usage limits"
    r"|billing_(?:error|hard_limit|not_active)|exceeded_current_quota|arrearage|credits are depleted|spending cap",
    re.IGNORECASE,
)
_NO_ALLOWANCE = re.compile(r"\blimit: 0\b|request too large for", re.IGNORECASE)  # no wait makes room for these
_DAILY = re.compile("per.?day", re.IGNORECASE)
_FILTERED = re.compile(
    "content_filter|content.policy.violation|content (?:filtering|management) policy|data_?inspection_?failed"
    "|content exists risk|(?:prompt|input) was flagged",
    re.IGNORECASE,
)
_KIND_OF_CODE: dict[str, ModelErrorKind] = {"1113": "quota", "1261": "overflow", "1301": "refusal"}  # Zhipu's
_STATUS_OF_CODE = {
    **dict.fromkeys(("invalid_request_error", "invalid_prompt", "invalid_image", "invalid_image_url"), 400),
    **dict.fromkeys(("rate_limit_exceeded", "rate_limit_error", "too_many_requests"), 429),
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "overloaded_error": 529,
}


class Slip(ModelError):
    """The provider checked the model's call itself, and turned it down."""

    def __init__(self, complaint: str, written: str) -> None:
        super().__init__(complaint)
        self.written = written


def error_from_body(status: int, body: Any, headers: Mapping[str, str]) -> ModelError:
    """`body` is the reply's JSON, or its text."""
    error = _error_in(body)
    detail = str(error.get("message") or error.get("detail") or error)
    details = [one for one in error["details"] if isinstance(one, dict)] if type(error.get("details")) is list else []
    codes = [str(code) for code in (error.get("code"), error.get("type"), *(d.get("reason") for d in details)) if code]
    if "tool_use_failed" in codes:
        return Slip(detail, str(error.get("failed_generation") or ""))
    words, wait = " ".join([detail[:2000], *codes]), _retry_after(headers)
    kind = next((_KIND_OF_CODE[code] for code in codes if code in _KIND_OF_CODE), None) or _kind(status, words)
    # Gemini's RetryInfo names seconds even when the day's quota is spent. A header's wait is meant.
    if kind == "rate_limit" and wait is None and _DAILY.search(f"{words} {[d.get('violations') for d in details]}"):
        kind = "quota"
    return ModelError(detail, kind, status=status, retry_after=_retry_info(details) if wait is None else wait)


def _kind(status: int, words: str) -> ModelErrorKind:
    if status == 402 or _NO_CREDIT.search(words) or (status in (413, 429) and _NO_ALLOWANCE.search(words)):
        return "quota"
    if status == 429:
        return "rate_limit"
    if _OVERFLOW.search(words):
        return "overflow"
    if _FILTERED.search(words):
        return "refusal"
    if status in (400, 404, 422, 500, 501) and _NO_TOOLS.search(words):
        return "no_tools"
    if status in (404, 500, 501) and any(said.search(words) for said in (_NO_SCHEMA, _BAD_FILE, OUT_OF_TURN)):
        return "request"  # waiting cannot help
    if status in (401, 403) or _BAD_KEY.search(words):
        return "key"
    if status == 404 or "model_not_found" in words:
        return "not_found"
    return "outage" if status in (408, 409) or status >= 500 else "request"


def error_in_stream(chunk: Mapping[str, Any]) -> ModelError:
    """An error that came after HTTP 200. With no status of its own it counts as the server's failure."""
    error = _error_in(chunk)
    stated = (str(error.get(key)) for key in ("status_code", "code", "type"))
    statuses = (int(value) if re.fullmatch("[45][0-9][0-9]", value) else _STATUS_OF_CODE.get(value) for value in stated)
    status = next(filter(None, statuses), None)
    failure = error_from_body(status or 500, chunk, {})
    failure.status = status
    return failure


def _error_in(body: Any) -> Mapping[str, Any]:
    if isinstance(body, list) and body:  # Gemini wraps its error in an array
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if isinstance(error, dict):
        return error
    title = re.search(r"<title>([^<]*)", str(error), re.IGNORECASE)  # a proxy's HTML page
    return {"message": (title[1] if title else str(error)) or "no cause given"}


def _retry_info(details: list[dict[str, Any]]) -> float | None:
    delays = (re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)s", str(one.get("retryDelay"))) for one in details)
    return next((float(delay[1]) for delay in delays if delay), None)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0)
    with suppress(KeyError, ValueError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return None
