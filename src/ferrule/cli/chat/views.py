"""The chat's two faces: plain lines for pipes and simple terminals, and a drawn one for the rest."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.text import Text

from ferrule.cli.approval import ask_approval
from ferrule.cli.chat.markdown import parse, render
from ferrule.cli.chat.rows import marked
from ferrule.cli.chat.screen import Screen
from ferrule.cli.chat.turn import LiveTurn
from ferrule.cli.display import Display
from ferrule.cli.elicitation import ask_form
from ferrule.cli.terminal import DIM, Terminal, harmless
from ferrule.events import Answer, ApprovalEvent, ElicitationEvent, Event

if TYPE_CHECKING:
    from ferrule.cli.chat.editor import Editor

Show = Callable[[Event], None]


class PlainView:
    """A line of input is a turn. Answers and listings go to standard output, and the rest to standard error."""

    def __init__(self, terminal: Terminal) -> None:
        terminal.make_plain()
        self.is_typed = os.isatty(0)
        self._terminal = terminal

    def read(self) -> str:
        if self.is_typed:
            self._terminal.end_line()
            print("> ", end="", file=sys.stderr, flush=True)
        try:
            line = sys.stdin.buffer.readline() if sys.stdin else b""
            if not line:
                raise EOFError
        except (EOFError, KeyboardInterrupt):
            if self.is_typed:
                print(file=sys.stderr)
            raise
        return line.decode("utf-8-sig", "replace")

    def note(self, text: str, colour: str = DIM) -> None:
        self._terminal.note(text, colour)

    def say(self, text: Text, mark: Text | None = None) -> None:
        self._terminal.answer(f"{mark or ''}{text}")

    def recall(self, prompt: Text, answer: str) -> None:
        if self.is_typed:
            self.note(f"> {prompt}\n{answer}\n")

    @contextmanager
    def turn(self) -> Iterator[Show]:
        display = Display(self._terminal)
        yield lambda event: None if event.type == "reasoning" else display.show(event)

    async def approve(self, question: ApprovalEvent) -> bool | str | Answer:
        return await ask_approval(self._terminal, question)

    async def elicit(self, question: ElicitationEvent) -> dict[str, Any] | None:
        return await ask_form(self._terminal, question)


class DrawnView:
    is_typed = True
    editor: Editor

    def __init__(self, terminal: Terminal) -> None:
        self._terminal, self._screen = terminal, Screen(terminal)

    def read(self) -> str:
        self._screen.draw(self._screen.gap())
        line = self.editor.read()
        self._screen.draw([Text()])
        return line

    def note(self, text: str, colour: str = DIM) -> None:
        self._screen.note(text, colour)

    def say(self, text: Text, mark: Text | None = None) -> None:
        self._screen.draw(marked(mark or Text(), text, self._screen.width))

    def recall(self, prompt: Text, answer: str) -> None:
        self._screen.draw(self._screen.gap())
        self.say(prompt, Text.assemble(("> ", "bold cyan")))
        self._screen.draw([Text(), *render(parse(harmless(answer)), self._screen.width), Text()])

    @contextmanager
    def turn(self) -> Iterator[Show]:
        with LiveTurn(self._screen, self._terminal) as self._turn:
            yield self._turn.show

    async def approve(self, question: ApprovalEvent) -> bool | str | Answer:
        with self._paused():
            return await ask_approval(self._terminal, question)

    async def elicit(self, question: ElicitationEvent) -> dict[str, Any] | None:
        with self._paused():
            return await ask_form(self._terminal, question)

    @contextmanager
    def _paused(self) -> Iterator[None]:
        turn = self._turn
        turn.pause()
        try:
            yield
        finally:
            turn.resume()


View = PlainView | DrawnView
