"""The route for responses."""

from __future__ import annotations

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ferrule.server.errors import body_of
from ferrule.server.gateway.routing import Gateway
from ferrule.server.guard import has_token
from ferrule.server.protocols.answering import answer
from ferrule.server.protocols.responses.kept import Kept
from ferrule.server.protocols.responses.reader import read_request


def routes(gateway: Gateway) -> list[Route]:
    for_token, for_gateway_key = Kept(), Kept()

    async def respond(request: Request) -> Response:
        kept = for_token if has_token(request) else for_gateway_key
        return await answer(gateway, partial(read_request, kept), body_of, request)

    return [Route("/v1/responses", respond, methods=["POST"])]
