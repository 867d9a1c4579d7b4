"""Jarvis's ways to write text. They just print, and ferrule turns what a plugin prints into progress."""

from __future__ import annotations

import logging
from enum import StrEnum
from traceback import format_exc
from typing import Any

from ferrule.support.redaction import describe

log = logging.getLogger("ferrule")

_KINDS = """SYSTEM CODE RESULT ERROR INFO PLANNING PROGRESS SUCCESS WARNING DEBUG USER TOOL START TARGET STOP RETRY
    ROLLBACK DIRECTORY STATISTICS CHEAP_MODEL NORMAL_MODEL SMART_MODEL STREAM_START STREAM_CHUNK STREAM_END DIFF"""
OutputType = StrEnum("OutputType", {kind: kind for kind in _KINDS.split()})  # type: ignore[misc]


class OutputEvent:
    def __init__(self, text: str, *look: object, **more: object) -> None:
        self.text = text


def emit_output(event: OutputEvent) -> None:
    print(event.text)


def save_exception(exception: BaseException, context: str = "", module: str = "", function: str = "") -> None:
    """For one that the tool has dealt with. Jarvis writes it to a file."""
    log.debug("%s.%s went on after %s", module, function, describe(exception))


class PrettyOutput:
    @staticmethod
    def print(
        text: object,
        output_type: OutputType | None = None,
        timestamp: bool = True,
        lang: str | None = None,
        traceback: bool = False,
        context: Any = None,
    ) -> None:
        print(text)
        if traceback and not (trace := format_exc()).startswith("NoneType"):
            print(trace)

    @staticmethod
    def section(title: object, output_type: OutputType | None = None) -> None:
        print(title)

    @staticmethod
    def auto_print(text: object, *look: object, **more: object) -> None:
        print(text)

    @staticmethod
    def print_markdown(content: object, title: str | None = None, *look: object, **more: object) -> None:
        print(f"{title}\n{content}" if title else content)

    print_script_panel = print_centered_panel = print_markdown
    print_gradient_text = auto_print


visualize_diff_enhanced = PrettyOutput.auto_print


def ot(tag_name: str) -> str:
    return f"<{tag_name}>"


def ct(tag_name: str) -> str:
    return f"</{tag_name}>"
