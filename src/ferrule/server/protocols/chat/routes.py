"""The routes for completions and for the list of models."""

from __future__ import annotations

import time
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ferrule.models.encoding import Json
from ferrule.server.bodies import json_response
from ferrule.server.errors import body_of
from ferrule.server.gateway.routing import Gateway
from ferrule.server.protocols.answering import answer
from ferrule.server.protocols.chat.reader import read_request


def routes(gateway: Gateway) -> list[Route]:
    started = int(time.time())

    def card(name: str) -> Json:
        head = {"id": name, "object": "model", "created": started}
        if listed := gateway.agents.get(name):
            return head | {"owned_by": "ferrule", "description": listed.description}
        return head | {"owned_by": name.partition(":")[0]}

    async def list_models(_: Request) -> Response:
        return json_response({"object": "list", "data": [card(name) for name in gateway.agents | gateway.own_models]})

    async def show_model(request: Request) -> Response:
        if (name := request.path_params["name"]) not in gateway.agents:
            await gateway.model(name)
        return json_response(card(name))

    return [
        Route("/v1/models", list_models),
        Route("/v1/models/{name:path}", show_model),
        Route("/v1/chat/completions", partial(answer, gateway, read_request, body_of), methods=["POST"]),
    ]
