"""One conversation's requests, rewritten with no tool messages, and mostly no `tools`."""

from __future__ import annotations

import logging
from dataclasses import replace

from ferrule.dialects import prompting, registry
from ferrule.dialects.templates import Template
from ferrule.messages import Message, ToolResult, UserMessage
from ferrule.models.base import Model, ModelSettings, Request

log = logging.getLogger("ferrule")


class TextRequests:
    """Each message is written once, so the prompt only grows, byte for byte."""

    def __init__(self, settings: ModelSettings, model: Model) -> None:
        self._template = Template(settings.prompt_template) if settings.prompt_template else None
        chosen = None if settings.dialect == "auto" else settings.dialect
        chosen = chosen or (self._template.dialect if self._template else None) or model.profile.dialect
        dialect = registry.writable(chosen) if chosen else registry.for_model(model.name)
        assert dialect.writing
        self.name, self._writing = dialect.name, dialect.writing
        if self._template and not self._template.lists_tools:
            log.warning("The prompt template has neither {tools} nor {tool_names}, so the model is not told of any.")
        self._is_hasty = model.profile.is_hasty
        self._seen: list[Message] = []
        self._written: list[Message] = []

    def write(self, request: Request, *, lists_tools: bool) -> tuple[Request, bool]:
        """The request to send, and whether its prompt ends by opening a ReAct thought.

        Without `lists_tools` the tools stay in the request, for the template to list as its model was taught.
        """
        messages, choice = list(request.messages), request.settings.tool_choice
        tools = () if choice == "none" else request.tools
        if messages[: len(self._seen)] != self._seen:
            self._seen, self._written = [], []
        news = messages[len(self._seen) :]
        news = [*map(_with_way_out, news)] if self._is_hasty else news
        self._written += prompting.write_turns(self._writing, news, request.tools)
        self._seen = messages

        written, instructions, in_thought = list(self._written), request.instructions, False
        if self._template is None:
            instructions = prompting.system_prompt(self._writing, tools if lists_tools else (), instructions)
        elif not self._template.has_input:
            instructions = f"{instructions}\n\n{self._template.fill(prompting.describe_tools(self._writing, tools))}"
        else:
            asked = [message for message in messages if isinstance(message, UserMessage)]
            task = next((message for message in reversed(asked) if not message.automatic), asked[0])
            start = max(index for index, message in enumerate(written) if message is task)
            prompt = self._template.prompt(prompting.describe_tools(self._writing, tools), task, written[start + 1 :])
            written[start:], in_thought = [prompt], prompt.text.rstrip().endswith("Thought:")
        if choice not in (None, "auto", "none"):
            written.append(UserMessage("Call a tool now." if choice == "required" else f"Call {choice} now."))

        stop = (*(request.settings.stop or ()), *(self._writing.stop if tools else ()))
        settings = replace(request.settings, tool_choice=None, guided=False, stop=stop or None)
        turns, kept = prompting.alternating(written), () if lists_tools else tools
        return replace(
            request, messages=turns, tools=kept, instructions=instructions.lstrip(), settings=settings
        ), in_thought


def _with_way_out(message: Message) -> Message:
    """A hasty model makes up an id, and when that fails it gives up."""
    if isinstance(message, ToolResult) and not (message.ok or " did not run" in message.text):
        return replace(message, text=f"{message.text} If a value was a guess, first call another function to find out.")
    return message
