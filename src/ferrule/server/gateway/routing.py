"""Whether a turn goes to an agent or to a model, and what is kept from one turn to the next."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

from ferrule.agents.hosting import Listed, NotOffered
from ferrule.messages import AssistantMessage
from ferrule.models import Model, Request
from ferrule.models.providers import provider_of
from ferrule.runtime.compaction.view import tokens_in
from ferrule.runtime.compaction.window import fixed_tokens
from ferrule.server.errors import HttpError
from ferrule.server.gateway.agents import run_agent
from ferrule.server.gateway.asking import ask
from ferrule.server.gateway.history import Originals, history_of
from ferrule.server.gateway.outbox import Outbox
from ferrule.server.gateway.schemas import Schemas
from ferrule.server.gateway.turn import ToolChoice, Turn
from ferrule.server.guard import TOKEN_IS
from ferrule.server.site import Site

log = logging.getLogger("ferrule")

_MOST_NOTICES = 100


class Gateway:
    """One serves all protocols. A caller that `has_token` reaches the agents too, and any other only the models."""

    def __init__(self, site: Site) -> None:
        self._site, self._schemas, self._originals = site, Schemas(), Originals()
        self._told_of: set[str] = set()
        # A local model's name changes once it is loaded, and clients keep the one that they were shown.
        self.own_models = {model.name: model for model in site.host.own_models()}

    def agents(self, has_token: bool) -> dict[str, Listed]:
        return self._site.host.listed if has_token else {}

    async def answer(self, turn: Turn, outbox: Outbox, has_token: bool) -> AssistantMessage:
        """The whole reply. Its text and reasoning also go to `outbox`, as they come."""
        async with self._site.slot_until_stop():
            self._tell_of(turn.left_out)
            turn = _without_hosted_choice(turn)
            output = await self._schemas.output(turn)
            if turn.model in self.agents(has_token):
                return await run_agent(self._site, turn, output, outbox)
            model = await self.model(turn.model, has_token)
            outbox.model = model.name
            reply, exchange, repaired = await ask(model, await self._request(turn), turn, output, outbox)
            self._site.repaired_calls += repaired
            return replace(reply, calls=self._originals.hand_out(reply.calls, exchange))

    async def count_tokens(self, turn: Turn, has_token: bool) -> int:
        """An estimate, a little high for English. No model is asked."""
        if turn.model not in self.agents(has_token):
            await self.model(turn.model, has_token)
        request = await self._request(turn)
        return fixed_tokens(request) + tokens_in(request.messages)

    async def context_length(self, name: str) -> int | None:
        model = await self.model(name, has_token=True)
        return await model.context_length(self._site.host.default.settings)

    async def model(self, name: str, has_token: bool) -> Model:
        """Any name that is no `provider:model` means the server's own, since clients ask for their makers' models."""
        if not has_token and name in self._site.host.listed:
            message = f"The gateway key reaches only models, such as {next(iter(self.own_models))}. "
            raise HttpError(403, f"{message}An agent needs {TOKEN_IS}.", "token_required", param="model")
        host = self._site.host
        names_a_provider = name.startswith("local:") or (":" in name and provider_of(name, host.settings.providers))
        if known := self.own_models.get(name):
            return known
        try:
            return await host.model(name) if names_a_provider else host.default.model
        except NotOffered as error:
            agents = f" Or name an agent: {', '.join(self.agents(has_token))}." if has_token else ""
            raise HttpError(404, f"{error}{agents}", "model_not_found", param="model") from None

    async def _request(self, turn: Turn) -> Request:
        messages, tools = history_of(turn, self._originals), await self._schemas.tools(turn)
        default = self._site.host.default
        return Request(messages, tools, turn.instructions, default.settings, default.limits, extra=turn.extra or None)

    def _tell_of(self, left_out: Sequence[str]) -> None:
        """Once for each tool, since clients send theirs with every request."""
        for name in left_out:
            if name not in self._told_of and len(self._told_of) < _MOST_NOTICES:
                self._told_of.add(name)
                log.warning("The tool %r is left out: only its provider can run it.", name[:100])


def _without_hosted_choice(turn: Turn) -> Turn:
    """A call cannot be required of a tool that is left out."""
    mode, name = turn.tool_choice
    if mode != "required" or not turn.left_out:
        return turn
    served = {tool.name for tool in turn.tools}
    is_hosted = (name in turn.left_out and name not in served) if name else not served
    return replace(turn, tool_choice=ToolChoice()) if is_hosted else turn
