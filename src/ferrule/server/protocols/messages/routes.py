"""The routes for messages and for counting their tokens."""

from __future__ import annotations

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ferrule.server.bodies import json_response, read_json
from ferrule.server.gateway.routing import Gateway
from ferrule.server.guard import has_token
from ferrule.server.protocols.answering import answer
from ferrule.server.protocols.messages.reader import read_request
from ferrule.server.protocols.messages.writer import error_body

PATH = "/v1/messages"


def routes(gateway: Gateway) -> list[Route]:
    async def count_tokens(request: Request) -> Response:
        turn, _ = read_request(await read_json(request))
        return json_response({"input_tokens": await gateway.count_tokens(turn, has_token(request))})

    return [
        Route(PATH, partial(answer, gateway, read_request, error_body), methods=["POST"]),
        Route(f"{PATH}/count_tokens", count_tokens, methods=["POST"]),
    ]
