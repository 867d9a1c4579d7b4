"""What a line means, and the commands that begin with a slash."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

import ferrule.support.threads as threads
from ferrule.cli.attachments import attachment, named_paths
from ferrule.cli.chat.prompts import read_arguments
from ferrule.cli.chat.rows import styled
from ferrule.cli.chat.state import Chat
from ferrule.cli.terminal import CYAN, GREEN, RED, YELLOW
from ferrule.cli.undo import Line, diff_lines, list_of, outcome_lines
from ferrule.errors import ConfigError
from ferrule.prices import in_words
from ferrule.tools.output import as_lines
from ferrule.undo.history import History

_JARVIS = {"'ToolUsage'": "/tools", "'<ToolUsage>'": "/tools", "'<Clear>'": "/clear"}
_ALIASES = {"/quit": "/exit", "/?": "/help", "/new": "/clear"}
_KEYS = {
    "@PATH": "Attach a file, inside a prompt",
    "Alt-Enter": "New line; also Ctrl-J, or \\ and Enter",
    "Tab": "Complete a command, tool, model or path",
    "Up, Ctrl-R": "Recall or search earlier prompts",
    "Ctrl-C": "Stop the turn, or clear the line",
    "Ctrl-D": "Leave",
}
_STYLES = {RED: "red", GREEN: "green", YELLOW: "yellow", CYAN: "cyan"}
_INDENT = Text("  ")


class Command(NamedTuple):
    run: Callable[[Chat, str], None]
    summary: str
    argument: str = ""


def obey(chat: Chat, line: str) -> None:
    """Run a command, or send a prompt. Leaving raises `EOFError`."""
    for tag, meaning in _JARVIS.items():
        if line.startswith(tag) or line.endswith(tag):
            COMMANDS[meaning].run(chat, "")
            line = line.removeprefix(tag).removesuffix(tag).strip()
    if not line:
        return
    word, argument = [*line.split(maxsplit=1), ""][:2]
    name = _ALIASES.get(word.lower(), word.lower())
    if command := COMMANDS.get(name):
        if argument and not command.argument:
            raise ConfigError(f"{name} takes nothing after it.")
        command.run(chat, argument)
    elif re.fullmatch(r"/[\w.:-]+", word) and not os.path.lexists(word) and (prompt := _find_prompt(chat, name)):
        _send_prompt(chat, prompt, argument)
    elif re.fullmatch(r"/[A-Za-z-]*|/[\w.-]+:[\w.-]+", word) and (word == line == "/" or not os.path.lexists(word)):
        guess = "".join(f" Did you mean {close}?" for close in get_close_matches(name, [*COMMANDS, *chat.prompts], 1))
        raise ConfigError(f"There is no command {word}.{guess} /help lists them.")
    else:
        chat.answer(line)


def _find_prompt(chat: Chat, name: str) -> str | None:
    """The server's name may be left out where only one has such a prompt."""
    chat.look_for_prompts()
    found = [full for full in chat.prompts if name in (full, f"/{full.partition(':')[2]}")]
    if len(found) > 1:
        raise ConfigError(f"Several servers have that prompt. Write {' or '.join(found)}.")
    return found[0] if found else None


def _send_prompt(chat: Chat, name: str, argument: str) -> None:
    command = chat.prompts[name]
    arguments = read_arguments(argument, command.prompt.arguments, f"{name} {command.argument}".strip())
    with chat.view.turn():
        text, files = threads.wait_for(command.server.fill_prompt(command.prompt.name, arguments))
    if not (text.strip() or files):
        raise ConfigError(f"{name} is empty, so nothing was sent. Check its arguments.")
    chat.view.note(as_lines(f"{name} sends:", text, *map(str, files)))
    chat.send(text, files)


def _tools(chat: Chat, wanted: str) -> None:
    offer, rules, say = chat.offer(), chat.agent.as_config().rules, chat.view.say
    tools = [tool for name, tool in offer.names.exact.items() if wanted.lower() in name.lower()]
    problems = [(problem.name, problem.reason) for problem, _ in offer.unavailable]
    problems = [(name, reason) for name, reason in problems if wanted.lower() in name.lower()]
    for tool in tools:
        owner = offer.owners[tool.name]
        if refusal := rules.refusal(tool, owner):
            problems.append((tool.name, refusal))
            continue
        asks = styled(" asks first" if rules.question(tool, owner, chat.agent.model.profile.doubt) else "", "yellow")
        say(styled(tool.name, "bold") + styled(tool.signature().removeprefix(tool.name)) + asks, styled("• ", "cyan"))
        if description := tool.description if wanted else tool.description.partition("\n")[0]:
            say(styled(description, "dim"), _INDENT)
    for name, reason in problems:
        say(styled(name, "bold") + styled(" is unavailable", "red"), styled("✗ ", "red"))
        say(styled(reason, "dim"), _INDENT)
    if not (tools or problems):
        say(styled(f"No tool has {wanted} in its name." if wanted else "There are no tools. Add one with -t."))


def _model(chat: Chat, name: str) -> None:
    if name:
        chat.switch_model(name)
    chat.view.say(Text("Model: ") + styled(chat.agent.model.name, "bold"))


def _attach(chat: Chat, argument: str) -> None:
    if not argument:
        raise ConfigError("Name a file, as in /attach notes.txt.")
    for file in [attachment(path, chat.session) for path in named_paths(argument)]:
        chat.attachments.append(file)
        chat.view.note(f"{file} goes with your next prompt.")


def _diff(chat: Chat, argument: str) -> None:
    _say(chat, diff_lines(History(Path.cwd()), _turn_number(argument.split(), "/diff takes only a turn's number.")))


def _undo(chat: Chat, argument: str) -> None:
    history, words = History(Path.cwd()), [word.lower().removeprefix("--") for word in argument.split()]
    if words == ["list"]:
        chat.view.say(styled(list_of(history, shutil.get_terminal_size().columns - 2) or "No turn has changed a file."))
        return
    rest = [word for word in words if word not in ("redo", "force")]
    number = _turn_number(rest, "/undo takes a turn's number, --list, --redo or --force.")
    outcome = history.restore(number, redo="redo" in words, force="force" in words)
    _say(chat, outcome_lines(outcome, "/undo", redo="redo" in words))


def _turn_number(words: list[str], usage: str) -> int | None:
    if len(words) > 1 or not all(word.isdecimal() for word in words):
        raise ConfigError(usage)
    return int(words[0]) if words else None


def _say(chat: Chat, lines: Iterable[Line]) -> None:
    chat.view.say(Text("\n").join(styled(text, _STYLES.get(colour, "")) for text, colour in lines))


def _reasoning(chat: Chat, _: str) -> None:
    thoughts: list[str] = []
    for message in chat.session.messages:
        if message.role == "user" and not message.automatic:
            thoughts = []
        elif message.role == "assistant" and message.reasoning.strip():
            thoughts.append(message.reasoning.strip())
    chat.view.say(styled("\n\n".join(thoughts), "italic") or Text("The last turn has no reasoning."))


def _usage(chat: Chat, _: str) -> None:
    usage = chat.session.usage
    cached = f", {usage.cached_tokens:,} of them cached" if usage.cached_tokens else ""
    rows = {
        "Session": chat.session.name,
        "Requests": f"{usage.requests:,}",
        "Input": f"{usage.input_tokens:,} tokens{cached}",
        "Output": f"{usage.output_tokens:,} tokens",
        "Cost": in_words(usage.cost),
    }
    _list(chat, rows)


def _clear(chat: Chat, _: str) -> None:
    kept = f" The last one is kept: {chat.way_back()}" if chat.session.messages and chat.session.log.journal else ""
    chat.begin_anew()
    chat.view.note(f"This is a new conversation.{kept}")


def _help(chat: Chat, _: str) -> None:
    _list(chat, {f"{name} {command.argument}".strip(): command.summary for name, command in COMMANDS.items()} | _KEYS)
    chat.look_for_prompts()
    if chat.prompts:
        chat.view.say(Text("\nPrompts of MCP servers:"))
    for name, prompt in chat.prompts.items():
        chat.view.say(styled(f"{name} {prompt.argument}".strip(), "cyan") + styled(f"  {prompt.summary}".rstrip()))


def _exit(chat: Chat, _: str) -> None:
    raise EOFError


def _list(chat: Chat, rows: dict[str, str]) -> None:
    width = max(map(len, rows)) + 2
    for name, text in rows.items():
        chat.view.say(styled(text), styled(name.ljust(width), "cyan"))


COMMANDS = {
    "/tools": Command(_tools, "List the tools, or describe one", "[NAME]"),
    "/model": Command(_model, "Show or change the model", "[NAME]"),
    "/attach": Command(_attach, "Send a file with the next prompt", "PATH"),
    "/diff": Command(_diff, "Show the files that the last turn changed", "[TURN]"),
    "/undo": Command(_undo, "Take those changes back; also --list, --redo, --force", "[TURN]"),
    "/reasoning": Command(_reasoning, "Unfold the last turn's reasoning"),
    "/usage": Command(_usage, "Count this conversation's tokens and cost"),
    "/clear": Command(_clear, "Begin a new conversation"),
    "/help": Command(_help, "List the commands and keys"),
    "/exit": Command(_exit, "Leave"),
}
