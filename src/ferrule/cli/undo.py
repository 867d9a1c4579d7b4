"""`ferrule diff` and `ferrule undo`. The chat's `/diff` and `/undo` show the same lines."""

from __future__ import annotations

import shutil
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from ferrule.cli.table import table
from ferrule.cli.terminal import CYAN, GREEN, RED, YELLOW, Terminal
from ferrule.errors import ConfigError, StoreError
from ferrule.sessions import Session
from ferrule.undo.describing import ChangedFile
from ferrule.undo.history import History, Outcome, changed_in_last_turn
from ferrule.undo.store import StoredTurn

Line = tuple[str, str]
"""A text and its colour."""

_MOST_NAMED = 30
_DIFF_COLOURS = {"+": GREEN, "-": RED, "@": CYAN}


def diff(options: Namespace, terminal: Terminal) -> int:
    for text, colour in diff_lines(_history(terminal), options.turn):
        terminal.answer(text, colour=colour)
    return 0


def undo(options: Namespace, terminal: Terminal) -> int:
    history = _history(terminal)
    if options.list:
        if options.turn or options.redo or options.force:
            raise ConfigError("--list only shows the turns. Give it alone.")
        if listing := list_of(history, shutil.get_terminal_size().columns if terminal.streams else None):
            terminal.answer(listing)
        else:
            terminal.note(f"No agent has changed any files in {history.workspace}.")
        return 0
    outcome = history.restore(options.turn, redo=options.redo, force=options.force)
    for text, colour in outcome_lines(outcome, "ferrule undo", redo=options.redo):
        terminal.answer(text, colour=colour)
    return 1 if outcome.left else 0


def diff_lines(history: History, number: int | None) -> Iterator[Line]:
    turn, files = history.diff(number)
    yield f"Turn {_named(turn)} changed {_count(len(files))}{', and is undone' * turn.is_undone}.", ""
    for file, text in files:
        yield "", ""
        yield str(file), YELLOW
        for line in text.removesuffix("\n").split("\n") if text else ():
            yield line, _DIFF_COLOURS.get(line[:1], "")


def outcome_lines(outcome: Outcome, command: str, *, redo: bool) -> Iterator[Line]:
    turn, restored, left, has_failed = outcome
    yield f"{'Redid' if redo else 'Undid'} {_count(len(restored))} of turn {_named(turn)}{':' if restored else '.'}", ""
    for file in restored[:_MOST_NAMED]:
        yield f"  {file if redo else _taken_back(file)}", ""
    if len(restored) > _MOST_NAMED:
        yield f"  and {len(restored) - _MOST_NAMED:,} more", ""
    for name, reason in left.items():
        yield f"{name} is left as it is: {reason}.", YELLOW
    again, back = (f"{command} --redo", command) if redo else (command, f"{command} --redo")
    if has_failed:
        yield f"Mend that, and run `{again}` again to finish this turn.", YELLOW
    if outcome.yields_to_force:
        yield f"`{again} --force` replaces what was changed since, and keeps it for `{back}`.", YELLOW


def list_of(history: History, width: int | None) -> str:
    rows = [
        (
            str(turn.number),
            f"{datetime.fromtimestamp(turn.began):%Y-%m-%d %H:%M}",
            str(len(files)),
            "undone" if turn.is_undone else "done",
            turn.session,
            turn.title,
        )
        for turn, files in history.turns()
    ]
    head = "TURN", "TIME", "FILES", "STATE", "SESSION", "PROMPT"
    return table(head, rows, width, spare=("SESSION", "TIME")) if rows else ""


def changes_line(session: Session, prefix: str) -> str:
    """For the end of a run. It is empty if no file was changed. `prefix` is what the two commands begin with."""
    try:
        count = changed_in_last_turn(session)
    except StoreError as error:
        return str(error)
    them = "it" if count == 1 else "them"
    return f"Changed {_count(count)}. `{prefix}diff` shows {them}, and `{prefix}undo` takes {them} back." * bool(count)


def _taken_back(file: ChangedFile) -> str:
    if file.moved_from:
        return f"moved {file.name} back to {file.moved_from}"
    return f"{'removed' if file.kind == 'added' else 'restored'} {file.name}"


def _history(terminal: Terminal) -> History:
    history = History.nearest(Path.cwd())
    if history.workspace != Path.cwd().resolve():
        terminal.note(f"In {history.workspace}:")
    return history


def _named(turn: StoredTurn) -> str:
    return f'{turn.number} ("{turn.title}")'


def _count(files: int) -> str:
    return f"{files:,} file{'s' * (files != 1)}"
