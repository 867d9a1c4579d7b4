"""Keep a run's flags and folder with its session, so that `ferrule sessions resume` builds the same agent."""

from __future__ import annotations

import os
import re
import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

from ferrule.cli.setup import Setup
from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError
from ferrule.models.providers import PROVIDERS
from ferrule.runtime.rules import read_mode
from ferrule.sessions import Session
from ferrule.support.redaction import HIDDEN

_NOT_THE_AGENTS = {"command", "debug", "json", "prompt", "attach", "session", "name", "last", "no_record"}
_NOT_THE_AGENTS |= {"approve", "reject", "ask_later", "host", "port", "allow_host", "allow_origin", "max_runs", "drain"}
_NOT_THE_AGENTS |= {"temporal", "task_queue", "slots", "heartbeat"}
_MAY_HOLD_A_KEY = re.compile(r"^https?://(?:[^/]*@|.*\?)", re.IGNORECASE)
_SERVER_VARIABLES = sorted({provider.url_variable for provider in PROVIDERS.values()} - {""})
_FLAGS = {"tools": "-t", "base_url": "--base-url"}


def note_command(session: Session, options: Namespace) -> None:
    session._notes["command"] = command_of(options)


def command_of(options: Namespace) -> dict[str, object]:
    flags = {name: _storable(value) for name, value in vars(options).items() if name not in _NOT_THE_AGENTS}
    given = {name: value for name, value in flags.items() if _is_given(value)}
    return {"folder": str(Path.cwd()), "flags": given, "servers": _server_variables()}


def recorded_flag(session: Session, name: str) -> Any:
    return session._notes.get("command", {}).get("flags", {}).get(name)


def describe_flags(options: Namespace) -> str:
    return "".join(f", {name} {value}" for name in ("agent", "model", "mode") if (value := getattr(options, name)))


def recall_command(session: Session, options: Namespace) -> None:
    """Go to the run's folder, and fill in the flags that were not given anew. Deny and ask rules add up."""
    if not (command := session._notes.get("command")):
        return
    options.tools = [
        str(Path(one).absolute()) if Path(one).exists() and _is_path(one) else one for one in options.tools
    ]
    for name in ("schema", "prompt_template", "agent"):
        if (path := getattr(options, name)) and Path(path).is_file():
            setattr(options, name, str(Path(path).absolute()))
    try:
        os.chdir(command["folder"])
    except OSError as error:
        raise ConfigError(
            f"The run's folder {command['folder']} cannot be entered: {error.strerror}. "
            f"Restore it, or go on elsewhere with: ferrule run --session {session.name} PROMPT"
        ) from None
    has_new_model = bool(options.model)
    unset = set(command.get("servers", ())).difference(_server_variables())
    if unset and not (has_new_model or options.base_url or session.finished):
        raise ConfigError(
            f"{min(unset)} was set for this run, and is not now, so it might go to another server. "
            "Set it again, or choose with -m."
        )
    for name, value in command["flags"].items():
        if name in ("deny", "ask", "limit"):
            setattr(options, name, [*value, *getattr(options, name)])
        elif not _is_given(getattr(options, name, None)) and not (name == "base_url" and has_new_model):
            if name in _FLAGS and HIDDEN in str(value):
                raise ConfigError(f"The run's {_FLAGS[name]} was not stored, as it may hold a key. Give it again.")
            setattr(options, name, value)


def keep_restrictions(session: Session, options: Namespace, setup: Setup, terminal: Terminal) -> None:
    """A conversation loses none by a forgotten flag, and keeps nothing that loosens."""
    kept = []
    if (recorded := recorded_flag(session, "mode")) and not options.mode:
        mode = read_mode(recorded)
        if mode == "read_only" or (mode, setup.settings.mode) == ("auto", "full"):
            options.mode = mode
            kept += ["--mode", mode]
    for rule in ("ask", "deny"):
        given = getattr(options, rule)
        earlier = [pattern for pattern in recorded_flag(session, rule) or () if pattern not in given]
        setattr(options, rule, [*earlier, *given])
        kept += [word for pattern in earlier for word in (f"--{rule}", pattern)]
    if kept:
        terminal.note(f"This session keeps its {shlex.join(kept)}.")


def _server_variables() -> list[str]:
    return [name for name in _SERVER_VARIABLES if os.environ.get(name)]


def _is_path(entry: str) -> bool:
    return Path(entry).name != entry or bool(Path(entry).suffix)


def _is_given(value: object) -> bool:
    return value not in (None, "", [])


def _storable(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_storable(item) for item in value]
    return HIDDEN if isinstance(value, str) and _MAY_HOLD_A_KEY.match(value) else value
