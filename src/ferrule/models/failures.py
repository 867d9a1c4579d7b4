"""Read a provider's error: what kind it is, whether waiting can help, and its own words in one line."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ferrule.errors import ConfigError, ModelError, ModelErrorKind

_CONTEXT = "context.?(?:length|window|size|limit)"
_OVERFLOW = (
    rf"{_CONTEXT}.{{0,20}}(?:exceed|overflow|is full)"
    rf"|(?:exceed|(?:greater|longer|larger) than).{{0,40}}(?:{_CONTEXT}|max(?:imum)?.model.len|max message tokens)"
    r"|maximum (?:context|prompt|input) length|(?:prompt|input|conversation) (?:is )?too long|prompt exceeds max length"
    r"|(?:input|prompt) (?:token count|length|tokens).{0,40}exceed|reduce the length of the messages"
    r"|exceeded model token limit|range of input length should be|trying to keep the first \d+ tokens"
    r"|`inputs` (?:tokens \+|must have less than)|too many tokens:"
    r"|too many (?:input|prompt) tokens|reduce the (?:input|prompt) token|body too large for .{0,99}\d tokens"
    rf"|\d (?:\w+ )?tokens.{{0,60}}{_CONTEXT} (?:is|of) (?:only )?\d|reached (?:the )?{_CONTEXT}|>= n_ctx"
    r"|total number of tokens.{0,40}exceed"
    "|上下文.{0,6}(?:超[出过限]|过长)|超[出过].{0,8}上下文|prompt ?超长"
)
OVER_ALLOWANCE = "request too large for .{0,200} on (?:input )?tokens per"
"""One request is more than the account may send in a minute. A shorter one passes, and so may another model."""
_TOOLS = r"(?<!parallel )\b(?:tools?(?:[ _](?:use|call(?:s|ing)?|choice))?|functions?(?:[ _]call(?:s|ing)?)?)\b"
_NO_TOOLS = (
    "only .{0,999} support tool|enable-auto-tool-choice|requires --jinja|no endpoints found that support tool"
    "|不支持.{0,4}(?:工具|函数|tool|function)"
    r"|(?:n[o']t support|unsupported|unknown|unrecogni[sz]ed|unexpected)[\w ]{0,30}?\W{1,4}"
    rf"{_TOOLS}(?![\[.]\w| (?:type|name|id))"
    rf"|{_TOOLS}\W{{1,4}}(?:\w+ ){{0,3}}(?:not (?:\w+ )?(?:supported|enabled|allowed|permitted)|unsupported)"
    r"|'loc': \['body', 'tools'\].{0,40}extra inputs"
)
_NO_SCHEMA = "response_format|json[ _]schema|structured output|grammar"
_BAD_FILE = (
    r"image input|(?:invalid|unsupported|empty)_(?:base64_)?image|image_(?:file_)?(?:too_|parse_)"
    "|(?:load|decode|process|identify) (?:the )?image|not a multimodal model"
)
OUT_OF_TURN = "roles must alternate|role 'user' after role 'tool'|successive user"
_BAD_KEY = "api.key.(?:not valid|expired|invalid)|invalid.api.key|incorrect api key"
_NO_CREDIT = (
    "insufficient.(?:quota|balance|credit)|credit balance is too low|reached your specified .{0,20}usage limits"
    r"|billing_(?:error|hard_limit|not_active)|exceeded_current_quota|arrearage|credits are depleted|spending cap"
    "|used all available credits|key limit exceeded"
)
_NO_ALLOWANCE = r"\blimit: 0\b|request too large for"  # no wait makes room for these
_DAILY = "per.?day"
_FILTERED = (
    r"\b(?:content_filter(?:ed)?|\w+_policy_violation|(?:bio|cyber)_policy)\b"  # whole, as it may quote a tool's name
    "|content.?policy.?violation|data_?inspection_?failed"
    "|content (?:filtering|management) policy|content exists risk|(?:prompt|input|content|request) was flagged"
    "|for safety reasons|(?:blocked|rejected|stopped) .{0,30}(?:safety|moderation|guardrail|content filter)"
    "|violat.{0,20}(?:usage|content|safety) (?:polic|guideline)|considered high risk|new_sensitive|prohibited_content"
)
_SAFETY_CODE = (
    "^(?!.*(?:limit|quota|retry|unavailable|timeout))"
    ".*(?:policy$|policy.?violation|content.?filter|safety|moderation|guardrail|censor|sensitive.?content|^refusal$)"
)
_REQUEST_CODE = "data_residency_mismatch|(?:^|_)image(?:_|$)"
_ALIBABAS_LIMIT = "allocated quota exceeded|error-code#token-limit"
_LASTS = "free|arrear|overdue|good standing|balance|hour|day|week|month"
_QUARTER_MINUTE = 15.0  # so that the four retries outlast a limit per minute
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


def says(pattern: str, words: object) -> bool:
    """The patterns are compiled only once a request has failed."""
    return bool(re.search(pattern, str(words), re.IGNORECASE))


def cannot_force(model: str) -> ConfigError:
    return ConfigError(f"{model} cannot force a tool call. Leave tool_choice out, or set it to auto or none.")


def error_from_body(status: int, body: Any, headers: Mapping[str, str]) -> ModelError:
    """`body` is the reply's JSON, or its text."""
    error = _error_in(body)
    detail, codes, details = _message_of(error), _codes_of(error), _details_of(error)
    if "tool_use_failed" in codes:
        return Slip(detail, str(error.get("failed_generation") or ""))
    if raw := (metadata := _object(error, "metadata")).get("raw"):  # OpenRouter's copy of the vendor's own error
        with suppress(ValueError, TypeError, RecursionError):
            raw = json.loads(raw)
        upstream = _error_in(raw)
        detail = f"{detail.rstrip('.')}. {metadata.get('provider_name') or 'It'} said: {_message_of(upstream)}"
        codes += _codes_of(upstream)
    words, wait = " ".join([detail[:2000], *codes]), _retry_after(headers)
    kind = _kind_of_codes(status, codes) or _kind(status, words)
    # Gemini's RetryInfo names seconds even when the day's quota is spent. A header's wait is meant.
    if kind == "rate_limit" and wait is None and says(_DAILY, f"{words} {[d.get('violations') for d in details]}"):
        kind = "quota"
    return ModelError(detail, kind, status=status, retry_after=_retry_info(details) if wait is None else wait)


def _kind_of_codes(status: int, codes: list[str]) -> ModelErrorKind | None:
    if any(says(_SAFETY_CODE, code) for code in codes):
        return "refusal"
    if status != 429 and any(says(_REQUEST_CODE, code) for code in codes):
        return "request"
    return next((_KIND_OF_CODE[code] for code in codes if code in _KIND_OF_CODE), None)


def _kind(status: int, words: str) -> ModelErrorKind:
    if says(_FILTERED, words) and not says(_OVERFLOW, words):  # whose text may quote the conversation
        return "refusal"
    if says(OVER_ALLOWANCE, words):
        return "overflow"
    if status == 402 or says(_NO_CREDIT, words) or (status in (413, 429) and says(_NO_ALLOWANCE, words)):
        return "quota"
    if status == 429:
        return "rate_limit"
    if says(_OVERFLOW, words):
        return "overflow"
    if status in (400, 404, 422, 500, 501) and says(_NO_TOOLS, words):
        return "no_tools"
    if status in (404, 500, 501) and any(says(said, words) for said in (_NO_SCHEMA, _BAD_FILE, OUT_OF_TURN)):
        return "request"  # waiting cannot help
    if status in (401, 403) or says(_BAD_KEY, words):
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


def with_passing_quota(error: ModelError, *, is_per_minute: bool) -> ModelError:
    """Alibaba reports its limit per minute with the code and the words that mean an empty account at OpenAI."""
    is_meant = error.kind in ("quota", "rate_limit") and (is_per_minute or says(_ALIBABAS_LIMIT, error))
    if not is_meant or error.status not in (429, None) or says(_LASTS, error):
        return error
    wait = _QUARTER_MINUTE if error.retry_after is None else error.retry_after
    return ModelError(str(error), "rate_limit", status=error.status, retry_after=wait)


def _message_of(error: Mapping[str, Any]) -> str:
    why = _object(error, "misalignment").get("detailed_explanation")
    return str(error.get("message") or error.get("detail") or error) + (f" {why}" if why else "")


def _codes_of(error: Mapping[str, Any]) -> list[str]:
    inner = _object(error, "innererror").get("code"), _object(error, "metadata").get("error_type")  # Azure, OpenRouter
    reasons = (one.get("reason") for one in _details_of(error))
    return [str(code)[:200] for code in (error.get("code"), error.get("type"), *inner, *reasons) if code]


def _details_of(error: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [one for one in error["details"] if isinstance(one, dict)] if type(error.get("details")) is list else []


def _object(holder: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return value if isinstance(value := holder.get(key), dict) else {}


def _error_in(body: Any) -> Mapping[str, Any]:
    if isinstance(body, list) and body:  # Gemini wraps its error in an array
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if isinstance(error, dict):
        return error
    code = body.get("code") if isinstance(body, dict) else None  # xAI's stands beside the text
    title = re.search(r"<title>([^<]*)", str(error), re.IGNORECASE)  # a proxy's HTML page
    return {"message": (title[1] if title else str(error)) or "no cause given", "code": code}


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
