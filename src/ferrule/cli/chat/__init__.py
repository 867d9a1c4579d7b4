"""`ferrule chat`: read a line, obey it, and outlive whatever goes wrong in a turn."""

from __future__ import annotations

import logging
from argparse import Namespace
from contextlib import closing, suppress

from ferrule.cli.chat.commands import COMMANDS, obey
from ferrule.cli.chat.rows import styled
from ferrule.cli.chat.state import Chat
from ferrule.cli.chat.views import DrawnView, PlainView
from ferrule.cli.sessions import configured_store
from ferrule.cli.streams import OutputLost
from ferrule.cli.terminal import RED, YELLOW, Terminal
from ferrule.errors import FerruleError
from ferrule.support.redaction import describe
from ferrule.version import __version__

_RECALLED_EXCHANGES, _RECALLED_LINES, _RECALLED_CHARS = 3, 15, 1500


def chat(options: Namespace, terminal: Terminal) -> int:
    view = DrawnView(terminal) if terminal.can_draw else PlainView(terminal)
    with configured_store() as store, closing(Chat(options, terminal, view, store)) as state:
        if isinstance(view, DrawnView):
            _welcome(state, view, terminal)
        elif view.is_typed or not options.model:
            view.note(f"Model: {state.agent.model.name}")
        _recall(state)
        try:
            has_failed = _converse(state)
        finally:
            if state.session.messages and not options.no_record:
                terminal.note(f"To continue: {state.way_back()}")
    return int(has_failed and not view.is_typed)


def _converse(state: Chat) -> bool:
    """Whether any line failed."""
    view, has_failed = state.view, False
    while True:
        line = None
        try:
            line = view.read()
            obey(state, line.strip())
        except EOFError:
            return has_failed
        except KeyboardInterrupt:
            if not view.is_typed:
                raise
            with suppress(KeyboardInterrupt):  # people press it twice
                view.note("Ctrl-D or /exit leaves." if line is None else "Stopped.", YELLOW)
        except Exception as error:  # a model may be the user's own code
            if line is None or isinstance(error, OutputLost):
                raise
            logging.getLogger("ferrule").debug("The turn failed", exc_info=True)
            view.note(
                str(error) if isinstance(error, FerruleError) else f"{describe(error)}. --debug shows where.", RED
            )
            has_failed = True


def _welcome(state: Chat, view: DrawnView, terminal: Terminal) -> None:
    from ferrule.cli.chat.editor import Editor

    summaries = {name: command.summary for name, command in COMMANDS.items()}
    view.editor = Editor(
        terminal.out, summaries, lambda: state.tool_names, lambda: state.model_names, lambda: state.prompts
    )
    count = len(state.offer().shown)
    facts = f" {__version__} · {state.agent.model.name} · {count} tool{'' if count == 1 else 's'}"
    view.say(styled("ferrule", "bold cyan") + styled(facts, "dim"))
    state.look_for_prompts()


def _recall(state: Chat) -> None:
    exchanges: list[tuple[str, str]] = []
    for message in state.session.messages:
        if message.role == "user" and not message.automatic:
            exchanges.append((" ".join([message.text, *map(str, message.files)]), "(No answer.)"))
        elif message.role == "assistant" and exchanges and not message.calls:
            exchanges[-1] = exchanges[-1][0], message.text
    if exchanges:
        earlier = len(exchanges) - _RECALLED_EXCHANGES
        more = f" `ferrule sessions show` has {earlier:,} more before these." if earlier > 0 else ""
        state.view.note(f"Continuing {state.session.name}.{more if state.view.is_typed else ''}")
    for prompt, answer in exchanges[-_RECALLED_EXCHANGES:]:
        state.view.recall(styled(_start_of(prompt)), _start_of(answer))


def _start_of(text: str) -> str:
    start = "\n".join(text[:_RECALLED_CHARS].split("\n")[:_RECALLED_LINES])
    return start if start == text else f"{start}\n…"
