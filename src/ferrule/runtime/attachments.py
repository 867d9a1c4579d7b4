"""What the model gets of a prompt's files: each one's path, and its text, or the beginning of a text that is too long.

The session keeps the prompt as it was given. It also notes where a file was cut, so every later step reads the same.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from ferrule.errors import ConfigError
from ferrule.events import NoticeEvent
from ferrule.messages import START_OF_FILES, File, Message, UserMessage
from ferrule.models.base import PDF
from ferrule.models.notices import logged_notice
from ferrule.runtime.compaction.view import BYTES_PER_TOKEN, tokens_in_text, visible
from ferrule.sessions.log import SessionLog
from ferrule.support import tables
from ferrule.support.text import decode, printable
from ferrule.support.threads import to_the_end

logger = logging.getLogger("ferrule")

_BEGINNING_TOKENS, _LEAST_TOKENS = 600, 100
"""Where tools can read the rest, the beginning only has to show what kind of file it is."""


@dataclass(slots=True)
class _Attached:
    key: str
    """Its number in the session."""
    file: File
    text: str | None
    is_converted: bool
    path: Path | None = None
    is_announced: bool = False


class Attachments:
    """Those of one session, for one run."""

    def __init__(self, log: SessionLog, workspace: Path, *, has_tools: bool) -> None:
        self._log, self._workspace, self._has_tools = log, workspace, has_tools
        self._prompts: list[list[_Attached]] = []
        self._places: dict[int, list[_Attached]] = {}

    async def open(self, prompt: UserMessage | None) -> None:
        """`prompt` is about to be recorded."""
        prompts = [one for one in (*self._log.messages, prompt) if isinstance(one, UserMessage) and one.files]
        await to_the_end(lambda: self._read(prompts))  # or a cancelled run could write after `close`
        if prompt and prompt.files and self._log.joins_texts:
            self._note({one.key: None for one in self._prompts[-1] if one.text is not None})

    def close(self) -> None:
        self._log.copies.remove()

    def place(self) -> None:
        """Once the prompt is recorded, have the model see each prompt with its files written out."""
        if self._places:
            return
        messages = self._log.messages
        places = [place for place, one in enumerate(messages) if isinstance(one, UserMessage) and one.files]
        self._places = dict(zip(places, self._prompts, strict=True))
        self._show([])

    def are_long(self) -> bool:
        """Whether the newest message has files for `fit` that a small context might not hold."""
        return sum(map(self._tokens, self._new())) > _BEGINNING_TOKENS

    def fit(self, room: int) -> list[NoticeEvent] | None:
        """Cut the new files that tools can read, the longest first, until they take `room` tokens together."""
        cut, new = [], sorted(self._new(), key=self._tokens)
        for count, one in enumerate(new):
            if self._tokens(one) > room and self._cut(one, room // (len(new) - count)):
                cut.append(one)
            room -= self._tokens(one)
        return self._show(cut) if cut else None

    def tokens(self) -> int:
        """Of the texts that the model still sees."""
        return sum(map(self._tokens, self._in_sight()))

    def shorten(self, room: int, *, is_refused: bool) -> list[NoticeEvent] | None:
        """For a context that is full. None if nothing more can go. Files without a path stay unless `is_refused`."""
        files = [one for one in self._in_sight() if one.path or is_refused]
        total = sum(map(self._tokens, files))
        share = room / total if total > room else 1 / 4  # then the context is smaller than was thought
        cut = [one for one in files if self._cut(one, int(self._tokens(one) * share))]
        return self._show(cut) if cut else None

    def _read(self, prompts: list[UserMessage]) -> None:
        every: list[_Attached] = []
        for prompt in prompts:
            files = [_Attached(str(len(every) + n), file, *_text_of(file)) for n, file in enumerate(prompt.files, 1)]
            self._prompts.append(files)
            every += files
        try:
            paths = self._log.copies.write([one.file for one in every], self._workspace) if self._has_tools else []
        except OSError as error:
            logger.warning("Tools get no path for the attached files, since no copy can be written: %s", error)
            return
        for one, path in zip(every, paths, strict=False):
            one.path = path

    def _new(self) -> list[_Attached]:
        return [one for one in self._places.get(len(self._log.messages) - 1, ()) if one.path]

    def _in_sight(self) -> list[_Attached]:
        start = self._log.compaction.start if self._log.compaction else 0
        first = self._log.prompt_place(min(start + 1, len(self._log.messages)))
        return [one for place, files in self._places.items() if place >= first for one in files]

    def _shown_text(self, one: _Attached) -> str:
        return (one.text or "")[: (self._log.run_state.joined_texts or {}).get(one.key)]

    def _tokens(self, one: _Attached) -> int:
        return tokens_in_text(self._shown_text(one))

    def _cut(self, one: _Attached, tokens: int) -> bool:
        tokens = max(min(tokens // 2, _BEGINNING_TOKENS) if one.path else tokens, _LEAST_TOKENS)
        if self._tokens(one) <= tokens + _LEAST_TOKENS:  # the note would take what is saved
            return False
        head = self._shown_text(one).encode(errors="replace")[: tokens * BYTES_PER_TOKEN].decode(errors="ignore")
        line_end = head.rfind("\n", len(head) // 2)
        self._note({one.key: line_end if line_end > 0 else len(head)})
        return True

    def _note(self, lengths: dict[str, int | None]) -> None:
        self._log.run_state.joined_texts = (self._log.run_state.joined_texts or {}) | lengths

    def _show(self, cut: list[_Attached]) -> list[NoticeEvent]:
        log = self._log
        log.stand_ins = {place: self._written(log.messages[place], files) for place, files in self._places.items()}
        log.path_notes = {place: _path_notes(files) for place, files in self._places.items()}
        log.conversation.memo.pop(visible, None)
        notices = []
        for one in (one for one in cut if not one.is_announced):
            one.is_announced = True
            rest = "Tools get all of it." if one.path else "For the rest, use a model with a larger context."
            text = f"{_label(one.file)} is too long for the context, so the model gets only its beginning. {rest}"
            notices.append(logged_notice("file", text))
        return notices

    def _written(self, prompt: Message, files: list[_Attached]) -> Message:
        assert isinstance(prompt, UserMessage)
        parts, kept = [], []
        for one in files:
            if one.text and len(shown := self._shown_text(one)) < len(one.text):
                lines = one.text.count("\n") + (not one.text.endswith("\n"))
                rest = f"[That is only the beginning. The whole has {lines:,} lines and {len(one.text):,} characters.]"
                parts.append(f"{_label(one.file)}\n{shown}\n{rest}")
            elif one.is_converted or one.key in (self._log.run_state.joined_texts or ()):
                parts.append(f"{_label(one.file)}\n{one.text}")
            else:
                kept.append(one.file)
        if not (added := "\n\n".join(filter(None, [*parts, _path_notes(files)]))):
            return prompt
        return replace(prompt, text=f"{prompt.text}\n\n{START_OF_FILES}\n{added}\n</attached_files>", files=tuple(kept))


def _text_of(file: File) -> tuple[str | None, bool]:
    """And whether it was converted from a format that no model takes."""
    if file.is_image or file.media_type == PDF:
        return None, False
    if not (tables.is_packed(file.data) and tables.is_workbook(file.name, file.media_type)):
        return decode(file.data), False
    try:
        return tables.as_text(file.data, printable(file.name) or "The file"), True
    except ConfigError as error:
        return str(error), True


def _label(file: File) -> str:
    return printable(str(file))


def _path_notes(files: list[_Attached]) -> str:
    return "\n".join(f"Tools can read the attached {one.path.name} at {one.path}" for one in files if one.path)
