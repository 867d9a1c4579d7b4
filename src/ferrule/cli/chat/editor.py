"""The prompt: editing, history and completion."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style

from ferrule.cli.chat.prompts import PromptCommand
from ferrule.support.home import home
from ferrule.support.redaction import redact

log = logging.getLogger("ferrule")

Names = Callable[[], Iterable[str]]
Prompts = Callable[[], Mapping[str, PromptCommand]]

_STYLE = {
    "mark": "ansicyan bold",
    "hint": "ansibrightblack",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "bg:default fg:ansicyan reverse",
    "completion-menu.meta.completion": "bg:default fg:ansibrightblack",
    "completion-menu.meta.completion.current": "bg:default fg:ansicyan",
}


class Editor:
    def __init__(self, out: TextIO, commands: Mapping[str, str], tools: Names, models: Names, prompts: Prompts) -> None:
        self._session: PromptSession[str] = PromptSession(
            [("class:mark", "> ")],
            multiline=True,
            prompt_continuation="  ",
            placeholder=lambda: [] if self._session.app.is_done else [("class:hint", "Ask anything, or /help")],
            history=_History(),
            completer=_Completer(commands, tools, models, prompts),
            complete_while_typing=Condition(self._is_naming),
            reserve_space_for_menu=min(len(commands), 8),
            key_bindings=_keys(),
            style=Style.from_dict(_STYLE),
            output=create_output(out),
        )

    def read(self) -> str:
        """Raises `EOFError` for Ctrl-D."""
        return self._session.prompt()

    def _is_naming(self) -> bool:
        before = self._session.default_buffer.document.text_before_cursor
        return bool(re.match(r"/[\w.:-]*( |$)", before)) or before.rpartition(" ")[2].startswith("@")


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.is_cursor_at_the_end_of_line and buffer.document.char_before_cursor == "\\":
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif buffer.text.strip():
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    @keys.add("c-j")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    @keys.add("c-c", filter=~is_searching)
    def clear(event: KeyPressEvent) -> None:
        if not event.current_buffer.text:
            event.app.exit(exception=KeyboardInterrupt())
        event.current_buffer.reset()

    return keys


class _History(FileHistory):
    """Private to the user. The chat goes on without it if it cannot be kept."""

    def __init__(self) -> None:
        self._path = home() / "chat-history"
        super().__init__(self._path)

    def load_history_strings(self) -> Iterable[str]:
        try:
            return super().load_history_strings()
        except OSError:  # storing fails too, and says so
            return []

    def store_string(self, string: str) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
                if not file.tell():
                    file.write(b"# ferrule chat history, format 1\n")
            super().store_string(redact(string).encode(errors="replace").decode())
        except OSError as error:
            log.warning("The input history cannot be kept in %s: %s.", self._path, error.strerror)


class _Completer(Completer):
    def __init__(self, commands: Mapping[str, str], tools: Names, models: Names, prompts: Prompts) -> None:
        self._commands, self._tools, self._models, self._prompts = commands, tools, models, prompts

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        before = document.text_before_cursor
        command, space, argument = before.partition(" ")
        word = re.split(r"(?<!\\)\s", before)[-1]
        prompts = self._prompts()
        commands = {
            **self._commands,
            **{name: f"{one.argument}  {one.summary}".strip() for name, one in prompts.items()},
        }
        if not space and (names := _starting(command, commands)) and command:
            return [Completion(one.text, one.start_position, display_meta=commands[one.text]) for one in names]
        if command in prompts:
            names_left = (f"{name}=" for name in prompts[command].prompt.arguments if f" {name}=" not in before)
            return _starting(word, filter(str.isprintable, names_left))
        if command == "/model":
            return _starting(argument.lstrip(), self._models())
        if command == "/attach" or word.startswith("@") or "/" in word:
            return _paths(word.removeprefix("@"), complete_event)
        return _starting(word, self._tools())


def _starting(word: str, names: Iterable[str]) -> list[Completion]:
    return [Completion(name, -len(word)) for name in dict.fromkeys(names) if name.lower().startswith(word.lower())]


def _paths(word: str, event: CompleteEvent) -> Iterable[Completion]:
    for found in PathCompleter(expanduser=True).get_completions(Document(word.replace("\\ ", " ")), event):
        slash = "/" if found.display_text.endswith("/") else ""
        yield Completion(found.text.replace(" ", "\\ ") + slash, display=found.display)
