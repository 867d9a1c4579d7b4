"""One turn's events on the screen: what is over goes to the scrollback, and what is under way stays live."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field
from typing import Self

from rich.cells import chop_cells
from rich.text import Text

from ferrule.cli.chat.rows import clip, hang, marked, styled, wrap
from ferrule.cli.chat.screen import Screen
from ferrule.cli.chat.stream import MarkdownStream
from ferrule.cli.display import SHOWN_WHOLE, call_remarks, call_text, compaction_text, duration, keep_files, show_notice
from ferrule.cli.terminal import YELLOW, Terminal, harmless
from ferrule.events import Event, NoticeEvent, ToolCallEvent, ToolProgressEvent, ToolResultEvent

_FRAME_SECONDS = 0.08
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_RESULT_ROWS, _ERROR_ROWS = 4, 8


@dataclass(slots=True)
class _Running:
    call: ToolCallEvent
    title: Text
    since: float = field(default_factory=time.monotonic)
    progress: ToolProgressEvent | None = None


class LiveTurn:
    def __init__(self, screen: Screen, terminal: Terminal) -> None:
        self._screen, self._terminal = screen, terminal
        self._answer = MarkdownStream()
        self._said: list[str] = []
        self._thought, self._thinking_since = "", 0.0
        self._running: dict[str, _Running] = {}
        self._since = time.monotonic()
        self._ended = threading.Event()
        self._is_asking = False
        self._wait: NoticeEvent | None = None

    def __enter__(self) -> Self:
        self._screen.take()
        threading.Thread(target=self._animate, name="ferrule-frames", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        try:
            with self._screen.lock:
                self._end_step()
                for running in self._running.values():
                    self._screen.draw([self._headline(styled("■ ", "yellow"), running.title, "stopped")])
        finally:
            self._screen.release()

    def pause(self) -> None:
        """Hand the terminal over for a question."""
        self._is_asking = True
        self._screen.release()

    def resume(self) -> None:
        with self._screen.lock:
            self._screen.was_written_on()
            self._is_asking = False
            for running in self._running.values():
                running.since = time.monotonic()
            if not self._ended.is_set():
                self._screen.take()

    def show(self, event: Event) -> None:
        with self._screen.lock:
            if not self._ended.is_set():
                self._show(event)

    def _show(self, event: Event) -> None:
        self._wait = None
        match event.type:
            case "text" | "reasoning" | "retract" if event.agent:
                pass  # members talk at the same time, and each answer comes as a result
            case "text":
                if self._said or event.text.strip():
                    self._fold_thought()
                    self._said.append(event.text)
                    self._answer.add(event.text)
            case "reasoning":
                self._thinking_since = self._thinking_since or time.monotonic()
                self._thought = (self._thought + event.text)[-400:]
            case "retract":
                self._retract()
                self._thought, self._thinking_since = "", 0.0
            case "tool_call":
                self._end_step()
                arguments = call_text("", event.arguments)[:1000]
                label = styled(f"[{event.agent}] " if event.agent else "", "magenta")
                self._running[event.id] = _Running(event, label + styled(event.name, "bold") + styled(arguments))
            case "tool_progress" if event.id in self._running:
                self._running[event.id].progress = event
            case "tool_result":
                self._screen.draw(self._result_rows(event), live=self._status())
                keep_files(event.files, self._terminal)
            case "notice" if event.fraction is not None:
                self._wait = event if event.fraction < 1 else None
            case "notice":
                if event.kind == "nudge" and not event.agent:
                    self._end_step()
                show_notice(event, self._terminal)
            case "compaction":
                self._screen.note(compaction_text(event))
            case "done":
                if "".join(self._said).strip() != event.text.strip():
                    self._retract()
                    self._answer.add(event.text)
                self._end_step()

    def _animate(self) -> None:
        while not self._ended.wait(_FRAME_SECONDS):
            with self._screen.lock:
                if not (self._ended.is_set() or self._is_asking):
                    self._draw_frame()

    def _draw_frame(self) -> None:
        answer, screen = self._answer, self._screen
        gap = [] if answer.has_settled else screen.gap()
        final, tail = answer.settle(screen.width), answer.tail(screen.width)
        if final:
            final = [*gap, *final]
        elif tail:
            tail = [*gap, *tail]
        live = [row for line in tail[-screen.size.lines :] for row in wrap(line, screen.width)]
        screen.draw(final, [*live, *([Text()] if self._said else ()), *self._status()])

    def _end_step(self) -> None:
        self._fold_thought()
        gap = [] if self._answer.has_settled else self._screen.gap()
        rows = self._answer.finish(self._screen.width)
        if self._answer.has_settled:
            self._screen.draw([*gap, *rows, Text()], live=())
        self._answer, self._said = MarkdownStream(), []

    def _retract(self) -> None:
        """What is only live vanishes. The scrollback cannot be taken back."""
        if self._answer.has_settled:
            self._screen.note("(The text above is not the answer.)", YELLOW)
        self._answer, self._said = MarkdownStream(), []

    def _fold_thought(self) -> None:
        if self._thought.strip():
            summary = f"▸ Thought for {duration(time.monotonic() - self._thinking_since)} · /reasoning"
            self._screen.draw([clip(styled(summary, "dim"), self._screen.width)], live=())
        self._thought, self._thinking_since = "", 0.0

    def _status(self) -> list[Text]:
        now, width = time.monotonic(), self._screen.width
        spinner = styled(f"{_SPINNER[int(now / _FRAME_SECONDS) % len(_SPINNER)]} ", "cyan")
        rows = []
        for running in self._running.values():
            rows.append(self._headline(spinner, running.title, f"{now - running.since:.0f} s"))
            if progress := running.progress:
                rows.append(clip(Text("  ") + _bar(progress.fraction) + styled(progress.text[:1000], "dim"), width))
        if wait := self._wait:
            rows.append(clip(spinner + _bar(wait.fraction) + styled(wait.text[:1000], "dim"), width))
        if rows:
            return rows
        if thought := " ".join(self._thought.split()):
            latest = chop_cells(harmless(thought)[::-1], max(width - 13, 2))[0][::-1]
            return [spinner + styled("Thinking: ", "dim") + styled(latest, "dim italic")]
        return [clip(spinner + styled(f"{now - self._since:.0f} s · Ctrl-C stops", "dim"), width)]

    def _headline(self, mark: Text, title: Text, remark: str) -> Text:
        return mark + clip(title, self._screen.width - len(remark) - 5) + styled(f" · {remark}", "dim")

    def _result_rows(self, result: ToolResultEvent) -> list[Text]:
        running, width = self._running.pop(result.id, None), self._screen.width
        mark = styled("✓ ", "green") if result.ok else styled("✗ ", "red")
        title = running.title if running else styled(result.name, "bold")
        rows = [self._headline(mark, title, duration(result.seconds))]
        if running and (remarks := call_remarks(running.call)):
            rows += marked(styled("  ~ ", "yellow"), styled(remarks[:1000], "yellow"), width)
        text, room = result.text.strip(), _RESULT_ROWS if result.ok else _ERROR_ROWS
        if result.name in SHOWN_WHOLE:
            room = len(text)
        lines = wrap(styled(text[: (room + 1) * width], "dim" if result.ok else "red"), width - 4)
        if len(lines) > room or len(text) > (room + 1) * width:
            lines[room - 1 :] = [styled(f"… {len(text):,} characters in all", "dim italic")]
        return rows + (hang(styled("  └ ", "dim"), lines) if text else [])


def _bar(fraction: float | None) -> Text:
    if fraction is None or not 0 <= fraction <= 1:
        return Text()
    done = round(10 * fraction)
    return styled("━" * done, "cyan") + styled(f"{'─' * (10 - done)} {fraction:.0%} ", "dim")
