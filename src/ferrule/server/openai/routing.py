"""The routes under /v1, and whether a model's name leads to an agent or to the gateway."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

import ferrule.models as models
from ferrule.agents.hosting import NotOffered
from ferrule.agents.jobs import Terms
from ferrule.messages import AssistantMessage
from ferrule.models.encoding import Json
from ferrule.server.bodies import json_response, read_json
from ferrule.server.errors import HttpError
from ferrule.server.openai.agents import run_agent
from ferrule.server.openai.body import Body, read_body
from ferrule.server.openai.completion import Completion
from ferrule.server.openai.gateway import ask
from ferrule.server.openai.history import Originals, read_history
from ferrule.server.openai.outbox import Outbox
from ferrule.server.openai.schemas import Schemas
from ferrule.server.site import Site


def routes(site: Site) -> list[Route]:
    api = _Api(site)
    return [
        Route("/v1/models", api.list_models),
        Route("/v1/models/{name:path}", api.show_model),
        Route("/v1/chat/completions", api.complete, methods=["POST"]),
    ]


class _Api:
    def __init__(self, site: Site) -> None:
        self._site, self._host, self._started = site, site.host, int(time.time())
        self._schemas, self._originals = Schemas(), Originals()
        # A local model's name changes once it is loaded, and clients keep the one that they were shown.
        self._own_models = {model.name: model for model in site.host.own_models()}

    async def list_models(self, _: Request) -> Response:
        names = dict.fromkeys([*self._host.listed, *self._own_models])
        return json_response({"object": "list", "data": [self._card(name) for name in names]})

    async def show_model(self, request: Request) -> Response:
        if (name := request.path_params["name"]) not in self._host.listed:
            await self._model(name)
        return json_response(self._card(name))

    async def complete(self, request: Request) -> Response:
        body = read_body(await read_json(request))
        return Completion(body, partial(self._answer, body))

    async def _answer(self, body: Body, outbox: Outbox) -> AssistantMessage:
        async with self._site.slot_until_stop():
            instructions, messages = read_history(body.messages, self._originals)
            output = await self._schemas.output(body)
            if body.model in self._host.listed:
                return await run_agent(self._site, body, Terms(instructions, body.settings(), output), messages, outbox)
            model, tools, default = await self._model(body.model), await self._schemas.tools(body), self._host.default
            settings = replace(default.settings, **body.settings())
            request = models.Request(messages, tools, instructions, settings, default.limits)
            reply = await ask(model, request, body, output, outbox)
            return replace(reply, calls=self._originals.hand_out(reply))

    async def _model(self, name: str) -> models.Model:
        try:
            return self._own_models.get(name) or await self._host.model(name)
        except NotOffered as error:
            message = f"{error} Or name an agent: {', '.join(self._host.listed)}."
            raise HttpError(404, message, "model_not_found", param="model") from None

    def _card(self, name: str) -> Json:
        card = {"id": name, "object": "model", "created": self._started}
        if listed := self._host.listed.get(name):
            return card | {"owned_by": "ferrule", "description": listed.description}
        return card | {"owned_by": name.partition(":")[0]}
