"""Jarvis's ways to write text. They just print, and ferrule turns what a plugin prints into progress."""

from __future__ import annotations

from enum import Enum
from traceback import format_exc
from typing import Any


class OutputType(Enum):
    SYSTEM = "SYSTEM"
    CODE = "CODE"
    RESULT = "RESULT"
    ERROR = "ERROR"
    INFO = "INFO"
    PLANNING = "PLANNING"
    PROGRESS = "PROGRESS"
    SUCCESS = "SUCCESS"
    WARNING = "WARNING"
    DEBUG = "DEBUG"
    USER = "USER"
    TOOL = "TOOL"


class PrettyOutput:
    @staticmethod
    def print(
        text: object,
        output_type: OutputType = OutputType.INFO,
        timestamp: bool = True,
        lang: str | None = None,
        traceback: bool = False,
        context: Any = None,
    ) -> None:
        print(text)
        if traceback and not (trace := format_exc()).startswith("NoneType"):
            print(trace)

    @staticmethod
    def section(title: object, output_type: OutputType = OutputType.INFO) -> None:
        print(title)

    @staticmethod
    def auto_print(text: object, timestamp: bool | None = None, lang: str | None = None, context: Any = None) -> None:
        print(text)


def ot(tag_name: str) -> str:
    return f"<{tag_name}>"


def ct(tag_name: str) -> str:
    return f"</{tag_name}>"
