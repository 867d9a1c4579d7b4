"""The routes for completions and for the list of models."""

from __future__ import annotations

import time
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ferrule.agents.hosting import Listed
from ferrule.models.encoding import Json
from ferrule.server.bodies import json_response
from ferrule.server.errors import body_of
from ferrule.server.gateway.routing import Gateway
from ferrule.server.guard import has_token
from ferrule.server.protocols.answering import answer
from ferrule.server.protocols.chat.reader import read_request


def routes(gateway: Gateway) -> list[Route]:
    started = int(time.time())

    async def card(name: str, agent: Listed | None) -> Json:
        head = {"id": name, "object": "model", "created": started}
        if agent:
            return head | {"owned_by": "ferrule", "description": agent.description}
        return head | {"owned_by": name.partition(":")[0], "context_length": await gateway.context_length(name)}

    async def list_models(request: Request) -> Response:
        agents = gateway.agents(has_token(request))
        cards = [await card(name, agents.get(name)) for name in agents | gateway.own_models]
        return json_response({"object": "list", "data": cards})

    async def show_model(request: Request) -> Response:
        name = request.path_params["name"]
        if not (agent := gateway.agents(has_token(request)).get(name)):
            name = (await gateway.model(name, has_token(request))).name
        return json_response(await card(name, agent))

    return [
        Route("/v1/models", list_models),
        Route("/v1/models/{name:path}", show_model),
        Route("/v1/chat/completions", partial(answer, gateway, read_request, body_of), methods=["POST"]),
    ]
