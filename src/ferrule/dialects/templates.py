"""A user's own prompt, in the form of LangChain's and Langchain-Chatchat's agent prompts."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ferrule.errors import ConfigError
from ferrule.messages import Message, UserMessage

PLACEHOLDERS = ("tools", "tool_names", "input", "agent_scratchpad")
_ONCE = re.compile(r"\{\{|\}\}|\{(\w+)\}")
_TWICE = re.compile(r"\{\{\{\{|\}\}\}\}|\{\{(\w+)\}\}|\{\{|\}\}|\{(\w+)\}")


@dataclass(frozen=True)
class Template:
    """`{{` and `}}` are one brace each. A template that holds `{{{{` was escaped twice, and there four are one."""

    text: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", self.text.removeprefix("\ufeff").replace("\r\n", "\n"))
        if unknown := [name for name in self._names() if name not in PLACEHOLDERS]:
            raise ConfigError(
                f"The prompt template has {{{unknown[0]}}}. Use only {', '.join(f'{{{p}}}' for p in PLACEHOLDERS)}, "
                "and write a literal brace twice."
            )
        if "agent_scratchpad" in self._names() and not self.has_input:
            raise ConfigError("The prompt template has {agent_scratchpad} but no {input}. Add {input}.")

    @property
    def has_input(self) -> bool:
        """If not, it is a system prompt, and the conversation follows as turns."""
        return "input" in self._names()

    @property
    def lists_tools(self) -> bool:
        return not {"tools", "tool_names"}.isdisjoint(self._names())

    @property
    def dialect(self) -> str | None:
        """The form of reply that it asks for, where that can be told."""
        return "structured-chat" if "action_input" in self.text else "react" if "Action Input" in self.text else None

    def fill(self, values: Mapping[str, str]) -> str:
        """In one pass, so that braces inside the values stay as they are."""

        def value(found: re.Match[str]) -> str:
            return values[found[found.lastindex].lower()] if found.lastindex else found[0][0]

        return self._pattern().sub(value, self.text)

    def prompt(self, tools: Mapping[str, str], request: UserMessage, steps: Sequence[Message]) -> UserMessage:
        """The one message that holds the request and the steps taken for it, which are already text."""
        scratchpad = "".join(
            f"\n{step.text}\nThought: "
            if isinstance(step, UserMessage)
            else step.text.removeprefix("Thought: " * bool(n))
            for n, step in enumerate(steps)
        )
        text = self.fill({**tools, "input": request.text, "agent_scratchpad": scratchpad})
        if scratchpad and "agent_scratchpad" not in self._names():
            text += f"\n{scratchpad}"
        images = tuple(file for step in steps if isinstance(step, UserMessage) for file in step.files)
        return replace(request, text=text, files=request.files + images)

    def _pattern(self) -> re.Pattern[str]:
        return _TWICE if "{{{{" in self.text else _ONCE

    def _names(self) -> list[str]:
        return [found[found.lastindex].lower() for found in self._pattern().finditer(self.text) if found.lastindex]
