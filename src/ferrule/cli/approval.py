"""Ask the user whether a call may run."""

from __future__ import annotations

import threading

import ferrule.support.threads as threads
from ferrule.cli.display import call_text
from ferrule.cli.setup import YES
from ferrule.cli.terminal import GREEN, RED, YELLOW, Terminal
from ferrule.events import Answer, ApprovalEvent


async def ask_approval(terminal: Terminal, question: ApprovalEvent) -> bool | str | Answer:
    show_question(terminal, question)
    always = "" if question.every_time else "a for always in this session, "
    answer = await ask_line(terminal, f"Run {question.name}? [y, {always}n, or a reason for no] ") or "n"
    if answer.lower() in ("a", "always"):
        return Answer.ALWAYS
    return answer.lower() in YES or (False if answer.lower() in ("n", "no") else answer)


def show_question(terminal: Terminal, question: ApprovalEvent) -> None:
    """Whole: what is approved must have been seen. The indent keeps it from passing for ferrule's own words."""
    who = f"{question.agent}'s " if question.agent else ""
    terminal.note(f"? {who}{question.name} asks first: {question.reason}", YELLOW)
    is_diff = question.preview.startswith("--- ")
    for line in (question.preview or call_text(question.name, question.arguments)).rstrip("\n").split("\n"):
        terminal.note(f"  │ {line}", {"+": GREEN, "-": RED}.get(line[:1], "") if is_diff else "")


async def ask_line(terminal: Terminal, question: str) -> str | None:
    """`Terminal.ask`, in a way that can be cancelled."""
    withdrawn = threading.Event()
    try:
        return await threads.in_thread(lambda: terminal.ask(question, withdrawn))
    finally:
        withdrawn.set()
        terminal.end_line()
