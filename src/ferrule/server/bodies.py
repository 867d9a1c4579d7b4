"""JSON in and out. The guard has already refused a body that is too large."""

from __future__ import annotations

import json
from typing import Any, NoReturn

from starlette.requests import Request
from starlette.responses import Response

from ferrule.events import encode
from ferrule.server.errors import HttpError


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


def json_response(value: object, status: int = 200) -> Response:
    return Response(encode(value), status, media_type="application/json")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no JSON value")
