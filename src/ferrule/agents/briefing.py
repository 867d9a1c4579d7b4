"""The system prompt that the command line and the server add to an agent: advice on tools, and facts.

A model on a CPU takes a second for every 25 tokens, so it is short. What changes least comes first, for the caches.
"""

from __future__ import annotations

import logging
import os
import platform
from datetime import date
from functools import cache
from pathlib import Path

from ferrule.builtins import Surroundings
from ferrule.builtins.files.disk import open_file
from ferrule.builtins.files.guard import Guard
from ferrule.errors import ConfigError, ToolError
from ferrule.runtime.config import Briefing
from ferrule.sessions.state import RunState
from ferrule.support.home import AGENTS_FILE, is_trusted
from ferrule.support.text import as_text, printable

log = logging.getLogger("ferrule")

ADVICE = (
    "Use the tools when the task needs them, and never make up a result. Answer other questions yourself. "
    "Change only what the user asked for, and do not repeat a call that worked. "
    "When the task is done, state the result briefly."
)
MAX_GUIDE_CHARS = 16_000


def briefing(state: RunState, workspace: Path, is_new: bool) -> Briefing:
    """Made once as a run begins. One that is resumed keeps its date, to which its prompt may refer."""
    if is_new or not state.date:
        state.date = date.today().isoformat()
    day, system = date.fromisoformat(state.date), platform.system().replace("Darwin", "macOS")
    guide, problem = read_guide(workspace)
    if problem:
        _warn_once(problem)
    # Given only the full path, a small model copies it into each call, and drops parts of it.
    facts = f'Platform: {system}\nWorkspace: "." (which is {printable(str(workspace))})\nDate: {day:%A} {day}'
    return Briefing(ADVICE, f"The workspace's {AGENTS_FILE}:\n{guide}\n\n{facts}" if guide else facts)


def read_guide(workspace: Path) -> tuple[str, str]:
    """The text of a trusted workspace's AGENTS.md, and what the user must know if that is not all of it."""
    path = workspace / AGENTS_FILE
    if not (os.path.lexists(path) and is_trusted(workspace)):
        return "", ""
    try:
        text = _start_of_guide(workspace)
    except (ConfigError, OSError) as error:
        return "", f"{path} is not loaded: {error.strerror if isinstance(error, OSError) else error}."
    if len(text) <= MAX_GUIDE_CHARS:
        return text.strip(), ""
    whole_lines = text.rpartition("\n")[0].strip() or text[:MAX_GUIDE_CHARS]
    problem = f"{path} is over {MAX_GUIDE_CHARS:,} characters, so the model gets only its start. Shorten it."
    return f"{whole_lines}\n[The rest of {AGENTS_FILE} is left out.]", problem


def _start_of_guide(workspace: Path) -> str:
    """It is sent unasked, so a link may lead only to what `read_file` would read without asking."""
    guard = Guard(Surroundings(), workspace)
    try:
        if concern := guard.concern(AGENTS_FILE, path := guard.resolve(AGENTS_FILE), writing=False):
            raise ConfigError(f"it is a link, and {concern.reason}. Put a copy of the text in its place")
        with open_file(path) as file:
            if text := as_text(file):
                with text:
                    return text.read(MAX_GUIDE_CHARS + 1)
    except ToolError:
        raise ConfigError("it is not an ordinary file. Rename or remove it") from None
    raise ConfigError("it is binary, not text. Save it as UTF-8")


@cache
def _warn_once(problem: str) -> None:
    log.warning("%s", problem)
