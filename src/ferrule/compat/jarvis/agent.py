"""The `agent` that a Jarvis tool is given, and the call that Jarvis's helpers act on."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ferrule.errors import ToolError
from ferrule.messages import File
from ferrule.sources.scripts.lent_context import LentContext
from ferrule.tools import Context

DEFAULT_CONTEXT_SIZE = 200_000


class Agent:
    """One for each conversation. Tools also keep attributes of their own on it."""

    name = "agent"
    non_interactive = True

    def __init__(self, *args: Any, **options: Any) -> None:
        if args or options:
            raise ToolError("This needs to start Jarvis's own Agent, which ferrule does not provide. Use a team.")
        self.model: Any = None
        self.user_data: dict[str, Any] = {}
        self.short_term_memories: list[dict[str, Any]] = []
        self._memory_tags: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"ferrule does not provide {name} of Jarvis's agent")

    def agent_type(self) -> str:
        return "normal"

    def get_user_data(self, key: str) -> Any:
        return self.user_data.get(key)

    def set_user_data(self, key: str, value: Any) -> None:
        self.user_data[key] = value

    def delete_user_data(self, key: str) -> None:
        self.user_data.pop(key, None)

    def add_memory_tags(self, tags: Iterable[str]) -> None:
        self._memory_tags.update(tags)

    def get_memory_tags(self) -> list[str]:
        return sorted(self._memory_tags)

    def add_multimodal_content(self, blocks: Iterable[Mapping[str, Any]]) -> None:
        """The texts and pictures become part of the call's result."""
        current_call().added.extend(map(_shown, blocks))


@dataclass
class Call:
    context: Context
    agent: Agent
    loop: asyncio.AbstractEventLoop
    added: list[str | File] = field(default_factory=list)


running: ContextVar[Call | None] = ContextVar("jarvis call", default=None)


def current_call() -> Call:
    if call := running.get():
        return call
    raise ToolError("In ferrule this works only inside execute(), and not on a thread that the tool starts.")


def _shown(block: Mapping[str, Any]) -> str | File:
    if not (image := block.get("image_url")):
        return str(block.get("text", ""))
    url: str = image["url"] if isinstance(image, Mapping) else image
    head, _, data = url.partition(";base64,")
    if not (data and head.startswith("data:")):
        return f"The picture at {url} is not attached. Save it as a file, and add that."
    return File(base64.b64decode(data), head.removeprefix("data:"))


@dataclass(frozen=True, slots=True)
class _ModelAsPlatform:
    """What tools ask of a platform, for a model that is none."""

    full_name: str = ""
    context_size: int | None = None

    def name(self) -> str:
        return self.full_name.split(":", 1)[-1]

    def platform_name(self) -> str:
        return self.full_name.partition(":")[0]

    def support_web(self) -> bool:
        return False

    def support_upload_files(self) -> bool:
        return False

    def get_remaining_token_count(self) -> int:
        """The whole window, since ferrule shortens the conversation to make room."""
        return self.context_size or DEFAULT_CONTEXT_SIZE


def agent_for(context: Context) -> Agent:
    if isinstance(context, LentContext):
        memo, model = context.memo, None
    else:
        memo, model = context.session.log.conversation.memo if context.session else {}, context.model
    agent: Agent = memo.setdefault(Agent, Agent())
    agent.model = _ModelAsPlatform()  # tools refuse to work without one, even if they never ask it
    if model:  # a `PlatformModel` keeps its chat in the memo, under itself
        chat = next((value for key, value in list(memo.items()) if key is model), None)
        agent.model = getattr(chat, "platform", None) or _ModelAsPlatform(model.name, model.profile.context_size)
    return agent
