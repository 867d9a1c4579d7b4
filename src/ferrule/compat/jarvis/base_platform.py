"""The class that Jarvis's platforms derive from."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

from ferrule.compat.jarvis.config import get_max_input_token_count, llm_config_of
from ferrule.compat.jarvis.retries import while_success, while_true


class BasePlatform(ABC):
    """A model that keeps the history of one conversation itself."""

    # On the class, since not every platform calls `super().__init__()`.
    suppress_output = True
    web = False
    model_group: str | None = None
    model_name = ""
    platform_type = "normal"
    agent: Any = None
    _saved = False

    def __init__(self, platform_type: str = "normal", agent: Any = None) -> None:
        self.platform_type, self.agent = platform_type, agent

    @cached_property
    def _llm_config(self) -> dict[str, Any]:
        return llm_config_of(self.platform_name(), self.model_name)

    @classmethod
    @abstractmethod
    def platform_name(cls) -> str: ...

    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def get_model_list(self) -> list[tuple[str, str]]: ...

    @abstractmethod
    def set_model_name(self, model_name: str) -> None: ...

    @abstractmethod
    def set_system_prompt(self, message: str) -> None: ...

    @abstractmethod
    def chat(self, message: str) -> Iterable[str | tuple[str, str]]:
        """Pieces of the reply. Later releases put "content" or "reason" before each."""

    @abstractmethod
    def delete_chat(self) -> bool: ...

    def upload_files(self, file_list: list[str]) -> bool:
        return False

    def support_upload_files(self) -> bool:
        return type(self).upload_files is not BasePlatform.upload_files

    def support_web(self) -> bool:
        return False

    def supports_multimodal(self) -> bool:
        return bool(self._llm_config.get("supports_multimodal"))

    def get_remaining_token_count(self) -> int:
        return get_max_input_token_count()

    def save(self, file_path: str) -> bool:
        return False

    def restore(self, file_path: str) -> bool:
        return False

    def reset(self) -> None:
        self.delete_chat()

    def set_suppress_output(self, suppress: bool) -> None:
        self.suppress_output = suppress

    def set_web(self, web: bool) -> None:
        self.web = web

    def set_model_group(self, model_group: str | None) -> None:
        self.model_group = model_group

    def chat_until_success(self, message: str) -> str:
        """The whole reply, without reasoning. A failure or an empty reply is tried again."""
        reply = while_true(lambda: while_success(lambda: "".join(map(text_in, self.chat(message))), 1), 1)
        return _without_reasoning(reply)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._saved:
            self.delete_chat()


def text_in(piece: Any) -> Any:
    """What a piece from `chat` adds to the answer."""
    match piece:
        case (str(kind), text):
            return "" if kind == "reason" else text
    return piece


def _without_reasoning(reply: str) -> str:
    return re.sub(r"<(think|thinking)>.*?(?:</\1>|\Z)", "", reply, flags=re.DOTALL)
