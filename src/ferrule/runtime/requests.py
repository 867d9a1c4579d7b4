"""Make each step's request: the tools on offer, the system prompt, and the part of the history that the model sees."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ferrule.errors import ConfigError
from ferrule.events import NoticeEvent
from ferrule.messages import AssistantMessage, Message, UserMessage
from ferrule.models import ModelSettings, Request
from ferrule.runtime.calls.scope import Scope
from ferrule.runtime.compaction import visible
from ferrule.runtime.config import AgentConfig, Briefing
from ferrule.runtime.nudging import is_nudge
from ferrule.runtime.paging import paging_toolset
from ferrule.runtime.toolbox import Offer, outage_text
from ferrule.sessions.log import SessionLog
from ferrule.tools import Context


async def offer_for(config: AgentConfig, log: SessionLog, context: Callable[[], Context]) -> Offer:
    offer = await config.toolbox.offer(*((paging_toolset(),) if log.has_cut_result else ()), context=context)
    if config.tool_search and len(offer.shown) > config.tool_search + log.has_cut_result:
        from ferrule.runtime.toolsearch import narrowed

        return await narrowed(offer, log)
    return offer


def request_for(
    config: AgentConfig, scope: Scope, log: SessionLog, offer: Offer, briefing: Briefing, step: int
) -> Request:
    settings, output, schema = _settings_for(step, scope.settings, offer), config.output, None
    if output:
        if _asks_again_for_output(log.messages) and offer.shown:
            settings = replace(settings, tool_choice="none")
        if not offer.shown or settings.tool_choice == "none":
            schema = output.schema
    own = config.instructions or (briefing.advice if offer.shown else "")
    parts = own, offer.instructions, output.instructions if output else "", briefing.facts
    prompt = "\n\n".join(filter(None, parts))
    return Request(visible(log), offer.shown, prompt, settings, scope.limits, log.conversation, schema, cacheable=0)


def new_outages(log: SessionLog, offer: Offer) -> list[NoticeEvent]:
    """Each conversation hears once of a toolset that is down. The program's log has it once for the whole agent."""
    told = log.conversation.memo.setdefault(new_outages, set())
    news = [problem for problem, _ in offer.unavailable if not (problem.expected or problem in told)]
    told.update(news)
    return [NoticeEvent("toolset", outage_text(problem)) for problem in news]


def _asks_again_for_output(messages: list[Message]) -> bool:
    match messages[-2:]:
        case [AssistantMessage(), UserMessage(automatic=True) as last]:
            return not is_nudge(last)
    return False


def _settings_for(step: int, settings: ModelSettings, offer: Offer) -> ModelSettings:
    """A forced call is forced only in the first step, or the run would never end."""
    choice = settings.tool_choice
    if choice in (None, "auto", "none"):
        return settings
    if step:
        return replace(settings, tool_choice=None)
    names = [tool.name for tool in offer.shown]
    if not names or choice not in ("required", *names):
        raise ConfigError(f"tool_choice is {choice!r}, but the tools on offer are: {', '.join(names) or 'none'}.")
    return settings
