"""The `agent` that a Jarvis tool is given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ferrule.tools import Context


class Agent:
    """One for each conversation. Tools also keep attributes of their own on it."""

    def __init__(self) -> None:
        self.model: Any = None
        self.user_data: dict[str, Any] = {}

    def get_user_data(self, key: str) -> Any:
        return self.user_data.get(key)

    def set_user_data(self, key: str, value: Any) -> None:
        self.user_data[key] = value


@dataclass(frozen=True, slots=True)
class _ModelAsPlatform:
    """What tools ask of a platform, for a model that is none."""

    full_name: str

    def name(self) -> str:
        return self.full_name.split(":", 1)[-1]

    def platform_name(self) -> str:
        return self.full_name.partition(":")[0]

    def support_web(self) -> bool:
        return False

    def support_upload_files(self) -> bool:
        return False


def agent_for(context: Context) -> Agent:
    memo = context.session.log.conversation.memo if context.session else {}
    agent: Agent = memo.setdefault(Agent, Agent())
    if context.model:  # a `PlatformModel` keeps its chat in the memo, under itself
        chat = next((value for key, value in list(memo.items()) if key is context.model), None)
        agent.model = getattr(chat, "platform", None) or _ModelAsPlatform(context.model.name)
    return agent
