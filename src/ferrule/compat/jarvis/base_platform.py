"""The class that Jarvis's platforms derive from."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self

from ferrule.compat.jarvis.retries import while_success, while_true


class BasePlatform(ABC):
    """A model that keeps the history of one conversation itself."""

    # On the class, since not every platform calls `super().__init__()`.
    suppress_output = True
    web = False
    model_group: str | None = None
    _saved = False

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
    def chat(self, message: str) -> Iterable[str]: ...

    @abstractmethod
    def delete_chat(self) -> bool: ...

    def upload_files(self, file_list: list[str]) -> bool:
        return False

    def support_upload_files(self) -> bool:
        return type(self).upload_files is not BasePlatform.upload_files

    def support_web(self) -> bool:
        return False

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
        reply = while_true(lambda: while_success(lambda: "".join(self.chat(message)), 1), 1)
        return _without_reasoning(reply)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._saved:
            self.delete_chat()


def _without_reasoning(reply: str) -> str:
    return re.sub(r"<(think|thinking)>.*?(?:</\1>|\Z)", "", reply, flags=re.DOTALL)
