"""Ask the user whether a call may run."""

from __future__ import annotations

import threading

import ferrule.threads as threads
from ferrule.cli.display import call_text
from ferrule.cli.setup import YES
from ferrule.cli.terminal import Terminal
from ferrule.events import ApprovalEvent


async def ask_approval(terminal: Terminal, question: ApprovalEvent) -> bool | str:
    call = call_text(question.name, question.arguments)  # whole: what is approved must have been seen
    answer = await _ask(terminal, f"Run {call}? [y, n, or a reason for no] ") or "n"
    return answer.lower() in YES or (False if answer.lower() in ("n", "no") else answer)


async def _ask(terminal: Terminal, question: str) -> str | None:
    withdrawn = threading.Event()
    try:
        return await threads.in_thread(lambda: terminal.ask(question, withdrawn))
    finally:
        withdrawn.set()
        terminal.end_line()
