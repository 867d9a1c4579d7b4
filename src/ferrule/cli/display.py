"""Show a run's events: to a person, or as JSON lines."""

from __future__ import annotations

import json
import mimetypes
import tempfile
from pathlib import Path
from typing import Any

from ferrule.cli.terminal import CYAN, GREEN, RED, YELLOW, Terminal
from ferrule.events import CompactionEvent, Event, NoticeEvent, ToolCallEvent, ToolResultEvent
from ferrule.messages import File
from ferrule.support.redaction import redact

SHOWN_WHOLE = ("update_plan",)
"""Results that are meant for the user."""
_SHOWN_LINES, _SHOWN_CHARS = 12, 1000


class Display:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._said: list[str] = []
        self._waits: set[tuple[str, str]] = set()

    def show(self, event: Event) -> None:
        if event.type == "notice":
            self._show_notice(event)
            return
        if event.agent:
            self._show_members(event)
            return
        terminal = self._terminal
        match event.type:
            case "text":
                self._said.append(event.text)
                if terminal.streams:
                    terminal.answer(event.text, end="")
            case "reasoning" if terminal.watched:
                terminal.note(event.text, end="")
            case "retract":
                if terminal.streams and self._said:
                    terminal.note("(The text above is not the answer.)")
                self._said.clear()
            case "tool_call":
                self._end_remark()
                terminal.note(f"→ {abridge(call_text(event.name, event.arguments))}", CYAN)
                if remarks := call_remarks(event):
                    terminal.note(f"  {abridge(remarks)}")
            case "tool_progress":
                share = "" if event.fraction is None else f" ({event.fraction:.0%})"
                terminal.note(f"  {event.name}: {abridge(event.text)}{share}")
            case "tool_result":
                self._show_result(event, "")
            case "compaction":
                terminal.note(compaction_text(event))
            case "done" if not terminal.streams or "".join(self._said).strip() != event.text.strip():
                terminal.end_line()
                terminal.answer(event.text)
            case "done":
                terminal.end_line()

    def _end_remark(self) -> None:
        if not self._terminal.streams and (remark := "".join(self._said).strip()):
            self._terminal.note(remark)
        self._said.clear()

    def _show_notice(self, notice: NoticeEvent) -> None:
        if notice.fraction is None:
            if notice.kind == "nudge" and not notice.agent:
                self._end_remark()
            show_notice(notice, self._terminal)
            return
        series, goes_on = (notice.parent, notice.kind), notice.fraction < 1
        if self._terminal.watched:
            self._terminal.status(redact(notice.text) if goes_on else "")
        elif goes_on and series not in self._waits:
            self._terminal.note(redact(notice.text))
        (self._waits.add if goes_on else self._waits.discard)(series)

    def _show_members(self, event: Event) -> None:
        """Only the calls: members talk at the same time, and each answer comes as a result."""
        label = f"  [{event.agent}] "
        if event.type == "tool_call":
            self._terminal.note(f"{label}→ {abridge(call_text(event.name, event.arguments))}", CYAN)
        elif event.type == "tool_result":
            self._show_result(event, label)

    def _show_result(self, result: ToolResultEvent, label: str) -> None:
        mark, colour = ("✓", GREEN) if result.ok else ("✗", RED)
        text = "\n  ".join(["", *result.text.splitlines()]) if result.name in SHOWN_WHOLE else abridge(result.text)
        self._terminal.note(f"{label}{mark} {result.name} ({duration(result.seconds)}): {text}", colour)
        keep_files(result.files, self._terminal)


def show_notice(notice: NoticeEvent, terminal: Terminal) -> None:
    if notice.text in terminal.logged:
        terminal.logged.remove(notice.text)
    elif notice.kind != "unreached":  # a mistyped address is told once, by its error
        label = f"  [{notice.agent}] " if notice.agent else ""
        terminal.note(label + redact(notice.text), YELLOW)


def call_text(name: str, arguments: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={json.dumps(value, ensure_ascii=False)}' for key, value in arguments.items())})"


def call_remarks(call: ToolCallEvent) -> str:
    return "; ".join([*([f"written as {call.dialect} text"] if call.dialect else ()), *call.repairs])


def compaction_text(event: CompactionEvent) -> str:
    return f"Shortened the history for the model, from about {event.tokens_before:,} to {event.tokens_after:,} tokens."


def abridge(text: str) -> str:
    text = text.rstrip()
    shown = "\n".join(text[:_SHOWN_CHARS].split("\n")[:_SHOWN_LINES])
    more = f" … ({len(text) - len(shown):,} more characters)" if len(shown) < len(text) else ""
    return shown.replace("\n", "\n  ") + more


def keep_files(files: tuple[File, ...], terminal: Terminal) -> None:
    """A terminal cannot show them, so they are saved where the user can open them."""
    for file in files:
        suffix = Path(file.name).suffix or mimetypes.guess_extension(file.media_type)
        with tempfile.NamedTemporaryFile(prefix="ferrule-", suffix=suffix, delete=False) as saved:
            saved.write(file.data)
        terminal.note(f"  {file} saved as {saved.name}")


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
