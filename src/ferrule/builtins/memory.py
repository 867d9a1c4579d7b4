"""Notes that outlast a session: a folder for each agent and owner, and a Markdown file for each note."""

from __future__ import annotations

import logging
import re
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from ferrule.builtins import Surroundings
from ferrule.builtins.files.disk import load
from ferrule.builtins.options import refuse_settings
from ferrule.errors import ToolError
from ferrule.support.atomic import replace_file
from ferrule.support.home import home
from ferrule.support.redaction import HIDDEN, redact
from ferrule.support.text import printable
from ferrule.tools import Context, Tool, Toolset

log = logging.getLogger("ferrule")

VERSION = 1
MAX_TITLE_CHARS = 200
MAX_NOTE_CHARS = 5000
NOTES_SHOWN = 5
TITLES_SHOWN = 100
_HEAD = re.compile(r"\s*(?:---\n(?:\w+:.*\n)(?:.*\n)*?---\n\s*)?(?:#[ \t]+(\S.*))?")  # editors add front matter
_FILLERS = "a an and are do does for i in is it my of on the to what 的 了 是 吗 呢"
_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d")  # no file on Windows can have these names


class Note(NamedTuple):
    path: Path
    title: str
    text: str


def save_memory(context: Context, title: str, content: str) -> str:
    """Save a note for later sessions. It replaces a note of the same title. Never save keys or passwords.

    Args:
        title: A few words that name the subject.
        content: What to remember, complete enough to be understood alone.
    """
    title, text = " ".join(redact(title).split()), redact(content).strip()
    if not (title and text):
        raise ToolError("Give both a title and content. To remove a note, call forget_memory.")
    if len(title) > MAX_TITLE_CHARS or len(text) > MAX_NOTE_CHARS:
        raise ToolError(f"A title holds {MAX_TITLE_CHARS} characters and a note {MAX_NOTE_CHARS:,}. Save less at once.")
    with _locked(context) as folder:
        earlier = _titled(title, folder)
        path = earlier[0].path if earlier else folder / f"{_file_name(_fold(title).replace(' ', '-'))}.md"
        while not earlier and path.exists():  # the user gave that file another title
            path = path.with_stem(f"{path.stem}-2")
        replace_file(path.resolve(), f"# {title}\n\n{text}\n".encode(), new_mode=0o600)
    hidden = " A key in it was left out." if text.count(HIDDEN) > content.count(HIDDEN) else ""
    return f'{"Replaced" if earlier else "Saved"} the note "{title}".{hidden}'


def search_memory(context: Context, query: str = "") -> str:
    """Find notes that you saved in this or an earlier session.

    Args:
        query: Words that the note may hold. Leave it out to list the titles.
    """
    with _explained(folder := _folder(context)):
        _check_version(folder)
        notes, problems = _notes(folder)
    found = _ranked(notes, query)
    parts = [f"# {note.title}\n{_shortened(note)}" for note in found[:NOTES_SHOWN]]
    if len(found) > NOTES_SHOWN:
        parts.append(f"[{len(found) - NOTES_SHOWN} more match less well. Use other words to see them.]")
    if not found:
        parts.append(("No note matches. " if notes and query.strip() else "") + _titles(notes))
    return redact("\n\n".join(parts + problems[:5]))


def forget_memory(context: Context, title: str) -> str:
    """Delete a saved note.

    Args:
        title: Its title, as search_memory shows it.
    """
    with _locked(context) as folder:
        found = _titled(title, folder)
        if not found:
            raise ToolError(f"No note has that title. {_titles(_notes(folder)[0])}")
        if len(found) > 1:
            names = ", ".join(printable(note.path.name) for note in found)
            raise ToolError(f"Several notes have that title: {names}. Give one of these file names as the title.")
        found[0].path.unlink()
    return f'Forgot the note "{found[0].title}".'


class Memory(Toolset):
    """Notes that outlast a session."""

    name = "memory"

    def __init__(self, surroundings: Surroundings) -> None:
        refuse_settings(self.name, surroundings.settings)
        title = dict.fromkeys(("name", "key"), "title")
        content = dict.fromkeys(("text", "note", "value"), "content")
        query = dict.fromkeys(("text", "q", "keywords"), "query")
        tools = [
            Tool(function=save_memory, aliases=["memory__save"], parameter_aliases=title | content, exclusive=True),
            Tool(function=search_memory, aliases=["memory__search"], parameter_aliases=query, read_only=True),
            Tool(function=forget_memory, aliases=["memory__forget"], parameter_aliases=title, exclusive=True),
        ]
        super().__init__(tools=tools)


def _folder(context: Context) -> Path:
    folder, owner = home() / "memory" / _file_name(context.agent), context.lead_session and context.lead_session.owner
    return folder / "owners" / _file_name(owner) if owner else folder


def _file_name(text: str) -> str:
    """Two texts never share a name, even where the system ignores letter case."""
    name = re.sub(r"[^\w-]+", "-", _fold(text))[:40].strip("-")
    if name and name == text and not _DEVICE.fullmatch(name):
        return name
    return f"{name}-{sha256(text.encode(errors='surrogatepass')).hexdigest()[:10]}".lstrip("-")


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or "another ferrule is still writing there"
        raise ToolError(f"The notes in {folder} cannot be used: {cause}. Tell the user.") from None


@contextmanager
def _locked(context: Context) -> Iterator[Path]:
    from filelock import FileLock

    with _explained(folder := _folder(context)):
        for level in reversed([one for one in (folder, *folder.parents) if one.is_relative_to(home())]):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder / ".lock", timeout=30, mode=0o600):
            _check_version(folder)
            if not (folder / ".version").exists():
                replace_file(folder / ".version", b"%d\n" % VERSION, new_mode=0o600)
            yield folder


def _check_version(folder: Path) -> None:
    if (marker := folder / ".version").exists() and load(marker).text.strip() != str(VERSION):
        raise ToolError(f"{marker} does not say {VERSION}, so a newer ferrule wrote these notes. Upgrade ferrule.")


def _notes(folder: Path) -> tuple[list[Note], list[str]]:
    """The notes, and a line for each file that could not be read."""
    notes, problems = [], []
    for path in sorted(folder.iterdir()) if folder.exists() else ():
        if path.suffix.lower() not in (".md", ".markdown", ".txt") or path.name.startswith("."):
            continue
        try:
            text = load(path).text.replace("\r\n", "\n").replace("\r", "\n")
        except FileNotFoundError:  # forgotten just now, by another process
            continue
        except (OSError, ToolError) as error:
            log.warning("A note was left out: %s", error)
            problems.append(f"[A note was left out: {printable(str(error))}]")
            continue
        head = _HEAD.match(text)
        assert head
        title = " ".join(redact(head[1] or printable(path.stem)).split())[:MAX_TITLE_CHARS]
        notes.append(Note(path, title, text[head.end() :].strip()))
    return notes, problems


def _titled(title: str, folder: Path) -> list[Note]:
    notes, _ = _notes(folder)
    wanted = _fold(title)
    return [note for note in notes if _fold(note.title) == wanted] or [
        note for note in notes if note.path.name == title
    ]


def _titles(notes: list[Note]) -> str:
    if not notes:
        return "No notes are saved."
    more = [f"[and {len(notes) - TITLES_SHOWN:,} more]"] if len(notes) > TITLES_SHOWN else []
    return "\n".join(["Saved notes:", *(f"- {note.title}" for note in notes[:TITLES_SHOWN]), *more])


def _shortened(note: Note) -> str:
    if len(text := redact(note.text)) <= MAX_NOTE_CHARS:
        return text
    return f"{text[:MAX_NOTE_CHARS]}\n[The rest is in {printable(str(note.path))}]"


def _ranked(notes: list[Note], query: str) -> list[Note]:
    """The index is made anew each time, so that it cannot disagree with files that were edited by hand."""
    from ferrule.ranking.terms import terms

    words_in = partial(terms, common=True)  # common words such as "like" and "need" are what notes are about
    words, fillers = list(dict.fromkeys(words_in(query)))[:200], words_in(_FILLERS)
    words = [word for word in words if word not in fillers] or words
    if not (notes and words):
        return []
    rows = ((at, " ".join(words_in(note.title)), " ".join(words_in(note.text))) for at, note in enumerate(notes))
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE notes USING fts5(title, text, tokenize=ascii)")
        index.executemany("INSERT INTO notes (rowid, title, text) VALUES (?, ?, ?)", rows)
        any_word = " OR ".join(f'"{word}"' for word in words)
        found = index.execute("SELECT rowid FROM notes WHERE notes MATCH ? ORDER BY bm25(notes, 3, 1)", [any_word])
        return [notes[at] for (at,) in found]
