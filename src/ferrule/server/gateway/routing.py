"""Whether a turn goes to an agent or to a model, and what is kept from one turn to the next."""

from __future__ import annotations

from dataclasses import replace

from ferrule.agents.hosting import Listed, NotOffered
from ferrule.messages import AssistantMessage
from ferrule.models import Model, Request
from ferrule.server.errors import HttpError
from ferrule.server.gateway.agents import run_agent
from ferrule.server.gateway.asking import ask
from ferrule.server.gateway.history import Originals, history_of
from ferrule.server.gateway.outbox import Outbox
from ferrule.server.gateway.schemas import Schemas
from ferrule.server.gateway.turn import Turn
from ferrule.server.guard import TOKEN_IS
from ferrule.server.site import Site


class Gateway:
    """One serves all protocols. A caller that `has_token` reaches the agents too, and any other only the models."""

    def __init__(self, site: Site) -> None:
        self._site, self._schemas, self._originals = site, Schemas(), Originals()
        # A local model's name changes once it is loaded, and clients keep the one that they were shown.
        self.own_models = {model.name: model for model in site.host.own_models()}

    def agents(self, has_token: bool) -> dict[str, Listed]:
        return self._site.host.listed if has_token else {}

    async def answer(self, turn: Turn, outbox: Outbox, has_token: bool) -> AssistantMessage:
        """The whole reply. Its text and reasoning also go to `outbox`, as they come."""
        async with self._site.slot_until_stop():
            messages, output = history_of(turn, self._originals), await self._schemas.output(turn)
            if turn.model in self.agents(has_token):
                return await run_agent(self._site, turn, messages, output, outbox)
            model, tools = await self.model(turn.model, has_token), await self._schemas.tools(turn)
            default = self._site.host.default
            request = Request(messages, tools, turn.instructions, default.settings, default.limits)
            reply = await ask(model, request, turn, output, outbox)
            return replace(reply, calls=self._originals.hand_out(reply))

    async def model(self, name: str, has_token: bool) -> Model:
        if not has_token and name in self._site.host.listed:
            message = f"The gateway key reaches only models, such as {next(iter(self.own_models))}. "
            raise HttpError(403, f"{message}An agent needs {TOKEN_IS}.", "token_required", param="model")
        try:
            return self.own_models.get(name) or await self._site.host.model(name)
        except NotOffered as error:
            agents = f" Or name an agent: {', '.join(self.agents(has_token))}." if has_token else ""
            raise HttpError(404, f"{error}{agents}", "model_not_found", param="model") from None
