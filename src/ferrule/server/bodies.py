"""JSON in and out, and the files inside it. The guard has already refused a body that is too large."""

from __future__ import annotations

import base64
import json
import re
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from ferrule.events import encode
from ferrule.messages import File
from ferrule.server.errors import HttpError, invalid
from ferrule.tools.faults import path_text

Shape = TypeVar("Shape", bound=BaseModel)
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[^;,]{1,200}){0,4};base64,", re.IGNORECASE | re.ASCII)


async def read_json(request: Request) -> dict[str, Any]:
    try:
        body = json.loads(await request.body(), parse_constant=_refuse)  # orjson would round large integers
    except ValueError as error:
        raise HttpError(400, f"The body is not JSON: {error}.", "invalid_json") from None
    except RecursionError:
        raise HttpError(400, "The body is nested too deeply.", "invalid_json") from None
    if not isinstance(body, dict):
        raise HttpError(400, "The body must be a JSON object.", "invalid_json")
    return body


def validated(shape: type[Shape], body: object, at: str = "") -> Shape:
    """`at` is where it stands in the request, if it is not the whole."""
    try:
        return shape.model_validate(body)
    except ValidationError as error:
        fault = error.errors(include_input=False, include_url=False)[0]
        problem = "Give an object" if fault["type"] == "model_type" else fault["msg"]
        raise invalid(f"{at}.{path_text(fault['loc'])}".strip(".") or "body", f"{problem}.") from None


def file_from_data_url(url: str, name: str, param: str) -> File:
    if not (head := _DATA_URL.match(url)):
        raise invalid(param, "this server fetches no URL and opens no file. Send data:MEDIA/TYPE;base64,DATA.")
    try:
        return File(base64.b64decode("".join(url[head.end() :].split()), validate=True), head[1].lower(), name)
    except ValueError:
        raise invalid(param, "the data is not valid base64. Encode the file again.") from None


def json_response(value: object, status: int = 200) -> Response:
    return Response(encode(value), status, media_type="application/json")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no JSON value")
