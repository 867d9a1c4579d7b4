"""A tool's own question to a model, outside the conversation but within the run's budget."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ferrule.errors import ConfigError, LimitError, ModelError, ToolError
from ferrule.messages import UserMessage
from ferrule.models import Model, ModelSettings, Request
from ferrule.models.textual import TextualModel
from ferrule.runtime.budget import Budget
from ferrule.runtime.calls.scope import Scope
from ferrule.runtime.config import ModelLoader
from ferrule.runtime.hooks import with_request_hooks
from ferrule.support.threads import in_thread
from ferrule.tools import Context


async def ask_model(
    load: ModelLoader,
    scope: Scope,
    context: Context,
    question: UserMessage,
    instructions: str,
    model: Model | str | None,
) -> str:
    """The run's model settings apply only to the run's own model."""
    settings = ModelSettings() if model else scope.settings
    settings = replace(settings, tool_choice=None, guided=False, prompt_template=None, stop=None)
    try:
        if not isinstance(model := model or context.model or "", Model):
            model = await in_thread(partial(load, model))
        await scope.budget.require_price(model)
        request = Request([question], (), instructions, settings, scope.limits)
        return await _answer(
            with_request_hooks(TextualModel(model), scope.hooks, lambda: context),
            request,
            Budget(None, scope.budget, context.call_id),
        )
    except (ConfigError, LimitError, ModelError) as error:
        raise ToolError(f"The model that this tool asks gave no answer: {error}") from None


async def _answer(model: Model, request: Request, budget: Budget) -> str:
    from ferrule.runtime.compaction.summary import charged_reply

    budget.check()
    reply = await charged_reply(model, request, budget)
    if reply.finish.reason != "stop":
        cause = "content filter" if reply.finish.reason == "filter" else "token limit. Raise max_tokens"
        raise ModelError(f"Its reply was cut short by the {cause}.")
    return reply.text.strip()
