"""A tool's own question to a model, outside the conversation but within the run's budget."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import ferrule.support.threads as threads
from ferrule.catalog.models import choose_model
from ferrule.errors import ConfigError, LimitError, ModelError, ToolError
from ferrule.messages import UserMessage
from ferrule.models import Model, ModelSettings, Request
from ferrule.models.textual import TextualModel
from ferrule.runtime.budget import Budget
from ferrule.tools import Context


async def ask_model(
    fallback: Callable[[], Model],
    named: dict[str, Model],
    context: Context,
    question: UserMessage,
    instructions: str,
    model: Model | str | None,
) -> str:
    """`fallback` gives the model for a call outside any run. `named` keeps the others, for the agent to close."""
    try:
        settings = ModelSettings()
        if not model:
            model, settings = context.model or await threads.in_thread(fallback), context._scope.settings
        elif isinstance(model, str):
            model = named.get(model) or named.setdefault(model, await threads.in_thread(partial(_load, model, context)))
        settings = replace(settings, tool_choice=None, guided=False, prompt_template=None, stop=None)
        return await _answer(model, Request([question], (), instructions, settings, context._scope.limits), context)
    except (ConfigError, LimitError, ModelError) as error:
        raise ToolError(f"The model that this tool asks gave no answer: {error}") from None


def _load(name: str, context: Context) -> Model:
    from ferrule.catalog.settings import load_settings

    return choose_model(load_settings(context.workspace), name, None, None, None)


async def _answer(model: Model, request: Request, context: Context) -> str:
    from ferrule.runtime.compaction.summary import charged_reply

    budget = Budget(None, context._scope.budget, context.call_id)
    budget.check()
    reply = await charged_reply(TextualModel(model), request, budget)
    if reply.finish.reason != "stop":
        cause = "content filter" if reply.finish.reason == "filter" else "token limit. Raise max_tokens"
        raise ModelError(f"Its reply was cut short by the {cause}.")
    return reply.text.strip()
