"""One step of a run. A guided step asks the engine several times; this applies the settings and adds up the cost."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import astuple, dataclass, field, replace
from typing import Any

from ferrule.events import NoticeEvent, TextEvent
from ferrule.messages import FinishReason, Usage, charged
from ferrule.models.base import Finish, ModelSettings, Part
from ferrule.models.chat import ChatDecoder
from ferrule.models.encoding import given
from ferrule.models.local.engine import Engine
from ferrule.prices import FREE, Charge

SAMPLING = {"temperature": 0.7, "top_p": 0.95, "min_p": 0}
"""What the default model's makers advise. The engine's own `min_p` is said to send it into loops."""
LONG_PROMPT = 256
"""With this many tokens left to read, the user is told how far it is."""
_VARIABLES = "chat_template_kwargs"


@dataclass(slots=True)
class Step:
    engine: Engine
    settings: ModelSettings
    context_size: int
    cacheable: int | None = None
    """As `Request.cacheable`."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """As `Request.extra`."""
    usage: Usage = field(default_factory=Usage)
    reason: FinishReason = "stop"

    async def chat(self, body: dict[str, Any]) -> AsyncGenerator[Part, None]:
        """Stream a reply through the model's chat template, all but its `Finish`."""
        thinking = self.settings.reasoning_effort not in (None, "none")
        # What the body sets comes last, since its grammar depends on it.
        variables = {"enable_thinking": thinking, **self.extra.get(_VARIABLES, {}), **body.get(_VARIABLES, {})}
        body = SAMPLING | body | {_VARIABLES: variables} | self._settings()
        decoder, has_text = ChatDecoder(), False
        async with aclosing(self.engine.stream("chat_completions", body, self.context_size, self.cacheable)) as chunks:
            async for chunk in chunks:
                for part in _reading(chunk["prompt_progress"]) if "prompt_progress" in chunk else decoder.read(chunk):
                    if has_text or not isinstance(part, TextEvent):
                        yield part
                    elif text := part.text.lstrip("\n"):  # the engine hands on the end of SmolLM3's empty thought
                        has_text = True
                        yield TextEvent(text)
        for part in decoder.finish():
            if isinstance(part, Finish):
                self.usage, self.reason = self.usage + part.usage, part.reason
            else:
                yield part

    async def complete(self, prompt: str, grammar: str, max_tokens: int, opening: str = "") -> str:
        """Continue a raw prompt within a grammar. `reason` tells whether the text was cut off."""
        body = {"prompt": prompt, "grammar": grammar, "temperature": 0, "max_tokens": max_tokens} | self._settings()
        text = ""
        async with aclosing(self.engine.stream("completions", body, self.context_size, opening)) as chunks:
            async for chunk in chunks:
                for choice in chunk.get("choices", ()):
                    text += choice["text"]
                    self.reason = "length" if choice["finish_reason"] == "length" else "stop"
                if usage := chunk.get("usage"):
                    cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
                    self.usage += Usage(usage["prompt_tokens"], usage["completion_tokens"], cached)
        return text

    def finish(self) -> Finish:
        usage = replace(self.usage, requests=1)
        charge = Charge(FREE, "", usage.input_tokens, usage.output_tokens, usage.cached_tokens, 0, 1, 0)
        return Finish(self.reason, charged(astuple(usage), [charge]))

    def _settings(self) -> dict[str, Any]:
        sampling = self.settings.sampling() | {name: self.extra.get(name) for name in ("top_k", "min_p")}
        return given(**sampling, max_tokens=self.settings.max_tokens)


def _reading(progress: dict[str, int]) -> list[Part]:
    done, total = progress["processed"] - progress["cache"], progress["total"] - progress["cache"]
    if total < LONG_PROMPT:
        return []
    return [NoticeEvent("reading", f"Reading the prompt: {done:,} of {total:,} tokens", done / total)]
