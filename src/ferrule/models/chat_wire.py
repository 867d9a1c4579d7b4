"""Chat completions, which most compatible servers speak."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace

from ferrule.messages import AssistantMessage, Message
from ferrule.models import chat, formats
from ferrule.models.base import NO_SETTINGS, Part, Request
from ferrule.models.concessions import ConcedingWire
from ferrule.models.encoding import Json
from ferrule.models.failures import cannot_force
from ferrule.models.portable import nine_character_id, portable_id, portable_name

_ANSWER = AssistantMessage("I have the results.")


class ChatWire(ConcedingWire):
    def address(self) -> tuple[str, str]:
        return self.target.url, "/chat/completions"

    def send(self, request: Request) -> AsyncGenerator[Part, None]:
        return formats.unwrapped(super().send(request), request.output_schema)

    def write_body(self, request: Request) -> Json:
        quirks = self.quirks
        if request.settings.tool_choice and request.tools:
            request = self._with_fitted_choice(request)
        if quirks.answer_after_results:
            request = replace(request, messages=_with_answers(request.messages))
        if self.alternates:
            from ferrule.dialects.prompting import alternating

            request = replace(request, messages=alternating(request.messages))
        messages = self.history(request, chat.write_instructions(request))
        body: Json = {"model": self.target.model, "messages": messages, "stream": True}
        if quirks.stream_usage:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            body["tools"] = self.tools(request)
        if request.settings is not NO_SETTINGS:
            body |= chat.write_settings(
                request.settings, has_tools=bool(request.tools), max_tokens_key=quirks.max_tokens_key
            )
            if "seed" in body:
                body[quirks.seed_key] = body.pop("seed")
        if request.output_schema is not None:
            body["response_format"] = formats.response_format(request.output_schema)
        if quirks.cache and quirks.cache_marks and "claude" in self.target.model.lower():
            body["cache_control"] = {"type": "ephemeral"}  # the server moves this mark to the last block
        body.update(request.extra or ())
        return body

    def _with_fitted_choice(self, request: Request) -> Request:
        """The same choice, in terms that the server takes."""
        choice, tools, takes = request.settings.tool_choice or "auto", request.tools, self.quirks.tool_choice
        if takes == "auto" and choice == "none":
            tools = ()
        elif takes == "auto" and choice != "auto":
            raise cannot_force(self.target.name)
        elif takes == "words" and choice not in ("auto", "none", "required"):
            choice, tools = "required", tuple(tool for tool in tools if tool.name == choice)
        return replace(request, tools=tools, settings=replace(request.settings, tool_choice=portable_name(choice)))

    def write_turn(self, turn: Sequence[Message], asked: AssistantMessage) -> list[Json]:
        back = self.quirks.reasoning_back
        items = chat.write_turn(turn, None if back == "never" else self.target.name)
        if self.quirks.answer_after_results and len(items) > len(turn):  # the results' images follow as the user's
            items.insert(-1, {"role": "assistant", "content": _ANSWER.text})
        for item in items:
            if item["role"] == "tool":
                item["tool_call_id"] = self._id(item["tool_call_id"])
            elif item["role"] == "assistant":
                for call in item.get("tool_calls", ()):
                    call["id"], call["function"]["name"] = self._id(call["id"]), portable_name(call["function"]["name"])
                if not (item["content"] or "tool_calls" in item):
                    item["content"] = "(no reply)"  # Mistral and Moonshot refuse an empty message
                if back == "always":
                    item.setdefault("reasoning_content", " ")  # Moonshot takes "" for none
        return items

    def _id(self, id: str) -> str:
        if self.quirks.call_ids == "nine":
            return nine_character_id(id)
        # Kimi's template shows it its earlier ids, and it copies their form to name the next tool.
        return id if id.startswith("functions.") and "kimi" in self.target.model.lower() else portable_id(id)

    def new_decoder(self, request: Request) -> chat.ChatDecoder:
        return chat.ChatDecoder(request.tools)  # they tell a name that comes in pieces from two names

    def remedies(self) -> dict[str, str]:
        wrong = f"Check the model's name, {self.target.model!r}, and the URL, which usually ends in /v1."
        return super().remedies() | {"not_found": wrong}


def _with_answers(messages: Sequence[Message]) -> list[Message]:
    """Mistral refuses a user's message straight after a result."""
    answered: list[Message] = []
    for message in messages:
        if message.role == "user" and answered and answered[-1].role == "tool":
            answered.append(_ANSWER)
        answered.append(message)
    return answered
