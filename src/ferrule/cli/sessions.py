"""`ferrule sessions`: list, show, search, export and delete."""

from __future__ import annotations

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ferrule.catalog.settings import load_settings
from ferrule.cli.table import table
from ferrule.cli.terminal import Terminal, harmless
from ferrule.cli.transcript import as_json, as_json_lines, as_markdown, as_text
from ferrule.errors import ConfigError
from ferrule.prices import in_words
from ferrule.sessions import Session, SessionInfo, SqliteStore, Store, open_store
from ferrule.sessions.keys import NO_OWNER, prefix_of
from ferrule.support.atomic import replace_file
from ferrule.support.home import expand_user

_NONE_YET = "There are no sessions yet. Each `ferrule run` and `ferrule chat` records one."
_HITS = 20
_OWNERS_SHOWN = 5
_NOTES = re.compile(rb'\A(\{"kind": "session", .*?"notes": ).*')


def configured_store() -> Store:
    return open_store(load_settings().store, flush=True)


def owner_of(options: Namespace) -> str:
    owner: str = getattr(options, "owner", NO_OWNER)
    return owner


def list_sessions(options: Namespace, terminal: Terminal) -> int:
    with configured_store() as store:
        sessions = store.sessions(_last(options), owner=owner_of(options))
        owners = [] if owner_of(options) else store.owners()
    if options.json:
        _print_json([_plain(one) for one in sessions], terminal)
    elif sessions:
        rows = [(one.name, _when(one), str(one.messages), _state(one), one.model, one.title) for one in sessions]
        head = "NAME", "UPDATED", "MESSAGES", "STATE", "MODEL", "TITLE"
        terminal.answer(table(head, rows, _width(terminal), spare=("MODEL", "MESSAGES", "UPDATED")))
    elif not owners:
        terminal.note(_none_of(owner_of(options)))
    if owners:
        some = ", ".join(map(shlex.quote, owners[:_OWNERS_SHOWN])) + (", …" if len(owners) > _OWNERS_SHOWN else "")
        terminal.note(f"Sessions that have an owner are not listed. Add --owner with one of: {some}")
    return 0


def show(options: Namespace, terminal: Terminal) -> int:
    with configured_store() as store:
        session = find_session(store, options.name, owner_of(options))
        terminal.answer(harmless(as_text(session.log)))
    if (usage := session.usage).requests:
        terminal.note(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out. Cost: {in_words(usage.cost)}.")
    if not session.finished:
        command = resume_command(session) if session.owner else "ferrule sessions resume"
        terminal.note(f"This run is unfinished. If it has stopped, `{command}` finishes it.")
    return 0


def search(options: Namespace, terminal: Terminal) -> int:
    limit = _last(options) or _HITS
    with configured_store() as store:
        hits = store.search(" ".join(options.words), limit + 1, owner=owner_of(options))
    hits, has_more = hits[:limit], len(hits) > limit
    if options.json:
        _print_json([_plain(hit.session) | {"excerpt": hit.excerpt} for hit in hits], terminal)
    elif hits:
        rows = [(hit.session.name, _when(hit.session), hit.excerpt) for hit in hits]
        terminal.answer(table(("NAME", "UPDATED", "EXCERPT"), rows, _width(terminal), spare=("UPDATED",)))
    else:
        terminal.note("No message holds all of these words.")
    if has_more:
        terminal.note(f"These are the latest {limit}. For more: ferrule sessions -n {limit * 5} search ...")
    return 0


def export(options: Namespace, terminal: Terminal) -> int:
    target = expand_user(options.output) if options.output not in (None, "-", "/dev/stdout") else None
    form = options.format or ("jsonl" if target and target.suffix.lower() in (".jsonl", ".ndjson", ".json") else "md")
    with configured_store() as store:
        session = find_session(store, options.name, owner_of(options))
        own = [f"{store.path}{end}" for end in ("", "-wal", "-shm", "-lock")] if isinstance(store, SqliteStore) else []
        if target and os.path.realpath(target) in own:
            raise ConfigError(f"{target} belongs to the store itself. Name another file.")
        key = prefix_of(owner_of(options)) + session.name
        text = as_json_lines(session.name, store.read(key, 0)) if form == "jsonl" else as_markdown(session)
    if target:
        _save(target, (text + "\n").encode(errors="replace"), is_forced=options.force)
        terminal.note(f"Wrote {target}.")
    else:
        terminal.answer(text)
    return 0


def delete(options: Namespace, terminal: Terminal) -> int:
    names = list(dict.fromkeys(name.strip() for name in options.names))
    with configured_store() as store:
        known = [one.name for one in store.sessions(owner=owner_of(options))]
        if wrong := set(names).difference(known):
            raise ConfigError(f"{_unknown(min(wrong), known)} Nothing was deleted.")
        for name in names:
            store.delete(name, owner=owner_of(options))
            terminal.note(f"Deleted {name}.")
    return 0


def find_session(store: Store, name: str | None, owner: str) -> Session:
    """The owner's session of this name, or their latest."""
    if name is None:
        if not (latest := store.sessions(1, owner=owner)):
            raise ConfigError(_none_of(owner))
        return store.session(latest[0].name, owner=owner)
    if not (session := store.session(name, owner=owner)).messages:
        raise ConfigError(_unknown(session.name, [one.name for one in store.sessions(owner=owner)]))
    return session


def resume_command(session: Session) -> str:
    owner = [f"--owner={session.owner}"] if session.owner else []
    return shlex.join(["ferrule", "sessions", "resume", session.name, *owner])


def _none_of(owner: str) -> str:
    return f"{owner} has no sessions." if owner else _NONE_YET


def _unknown(name: str, known: Sequence[str]) -> str:
    folded = {one.casefold(): one for one in known}
    close = get_close_matches(name.casefold(), folded) + [one for one in folded if one.startswith(name.casefold())]
    near = " or ".join([folded[one] for one in dict.fromkeys(close)][:3])
    return f"There is no session {name}. " + (f"Did you mean {near}?" if near else "`ferrule sessions` lists them.")


def _last(options: Namespace) -> int | None:
    last: int | None = options.last
    if last is not None and last < 1:
        raise ConfigError("-n takes a number from 1 up.")
    return last


def _when(session: SessionInfo) -> str:
    return session.updated.astimezone().isoformat(" ")[:16]


def _state(session: SessionInfo) -> str:
    return "finished" if session.finished else "unfinished"


def _width(terminal: Terminal) -> int | None:
    if not terminal.streams:
        return None
    with suppress(OSError):
        return os.get_terminal_size(terminal.out.fileno()).columns or 80
    return 80


def _plain(session: SessionInfo) -> dict[str, Any]:
    usage = session.usage
    return {
        "name": session.name,
        "title": session.title,
        "model": session.model,
        "created": session.created.isoformat(timespec="seconds"),
        "updated": session.updated.isoformat(timespec="seconds"),
        "messages": session.messages,
        "usage": {
            name: getattr(usage, name) for name in ("input_tokens", "output_tokens", "cached_tokens", "requests")
        },
        "finished": session.finished,
    } | ({"owner": session.owner} if session.owner else {})


def _print_json(items: list[dict[str, Any]], terminal: Terminal) -> None:
    terminal.answer("[\n  " + ",\n  ".join(map(as_json, items)) + "\n]" if items else "[]")


def _save(path: Path, data: bytes, *, is_forced: bool) -> None:
    """A new file is as private as the store."""
    try:
        if not is_forced and path.is_file() and not _is_earlier_export(path, data):
            raise ConfigError(f"{path} holds something that this export lacks. Name another file, or add --force.")
        if path.exists() and not path.is_file():  # a pipe or a device
            path.write_bytes(data)
        else:
            replace_file(Path(os.path.realpath(path)), data, new_mode=0o600)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}. Name another file.") from None


def _is_earlier_export(path: Path, data: bytes) -> bool:
    """A session only grows, so its export begins with any earlier one. Only the notes in JSON's first line change."""
    with path.open("rb") as file:
        old = file.read(2 * len(data))
    return _NOTES.sub(rb"\1", data).startswith(_NOTES.sub(rb"\1", old))
