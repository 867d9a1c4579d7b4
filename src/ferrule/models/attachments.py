"""Put a note in the place of a picture or a PDF that a model does not take, so that the conversation can go on.

Servers word such a refusal in every way, so the proof is that the request passes without the file. Until then
nothing is remembered. What is remembered holds for that file in that conversation, unless the server said that the
model takes no file of the kind.
"""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

from ferrule.errors import ModelError
from ferrule.events import NoticeEvent
from ferrule.messages import AssistantMessage, Conversation, File, Message
from ferrule.models.base import PDF, PICTURES, Model, Part, Request, WrapperModel
from ferrule.models.notices import logged_notice
from ferrule.models.textual import TextualModel

_STORED_AS = "refused_files"


def adapted(model: Model) -> Model:
    """Any model as a conversation needs it: its calls land, and no file stops it."""
    return model if model.reads_own_text else FileFittingModel(TextualModel(model))


class _Omission(NamedTuple):
    """A guess at what the server objects to."""

    files: frozenset[File] = frozenset()
    kinds: tuple[str, ...] = ()
    """Those that the model was said not to take at all."""


class FileFittingModel(WrapperModel):
    def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        memo, key = request.conversation.memo, (FileFittingModel, self.name)
        history: _History = memo.get(key) or memo.setdefault(key, _History(request.conversation, self.name))
        history.follow(request.messages)
        return self._stream(request, history) if history.files else self.inner.stream(request)

    async def _stream(self, request: Request, history: _History) -> AsyncGenerator[Part, None]:
        await self.prepare()
        history.fit(self.profile.file_types)
        if unannounced := [file for file in history.unannounced() if file not in history.shown]:
            yield history.notice(unannounced, "It does not take this type of file.")
        tried, cause = [_Omission()], None
        while True:
            omission, has_begun = tried[-1], False
            sent = replace(request, messages=history.without(omission.files))
            try:
                async with aclosing(self.inner.stream(sent)) as parts:
                    async for part in parts:
                        if not (has_begun or isinstance(part, NoticeEvent)):
                            has_begun = True
                            if cause:
                                yield self._remember(omission, history, cause)
                        yield part
                return
            except ModelError as error:
                guesses = [] if has_begun or error.kind != "request" else _guesses(error, history, omission)
                untried = [one for one in guesses if all(one.files != other.files for other in tried)]
                if not untried:
                    raise
                tried, cause = [*tried, untried[0]], cause or error

    def _remember(self, omission: _Omission, history: _History, cause: ModelError) -> NoticeEvent:
        profile = self.profile
        profile.file_types = tuple(one for one in profile.file_types if not one.startswith(omission.kinds))
        files = [file for file in history.shown if file in omission.files]
        history.refuse(files, stores=not omission.kinds and bool(re.search(_ABOUT_FILES, _words(cause))))
        return history.notice(files, str(cause))


class _History:
    """One conversation as one model gets it. A step pays only for the messages that are new."""

    def __init__(self, conversation: Conversation, model: str) -> None:
        self.files: dict[File, int] = {}
        """Each picture and PDF, with the place of the last message that holds it."""
        self.shown: list[File] = []
        self._notes, self._model = conversation.notes, model
        self._refused: set[str] = set((self._notes or {}).get(_STORED_AS, {}).get(model, ()))
        self._digests: dict[File, str] = {}
        self._announced: set[File] = set()
        self._seen: tuple[Message, ...] = ()
        self._last_reply = -1
        self._written: list[Message] = []
        self._left_out: frozenset[File] = frozenset()

    def follow(self, messages: Sequence[Message]) -> None:
        messages, known = tuple(messages), len(self._seen)
        if messages[:known] != self._seen:
            self.files, self._written, self._last_reply, known = {}, [], -1, 0
        for place in range(known, len(messages)):
            if isinstance(message := messages[place], AssistantMessage):
                self._last_reply = place
            elif message.files:
                self.files |= {file: place for file in message.files if file.is_image or file.media_type == PDF}
        self._seen = messages

    def fit(self, types: tuple[str, ...]) -> None:
        taken = [file for file in self.files if file.media_type.startswith(types)]
        self.shown = [file for file in taken if not (self._refused and self._digest(file) in self._refused)]

    def is_new(self, file: File) -> bool:
        """Whether no reply has come since, so that nothing shows that it can be sent."""
        return self.files[file] > self._last_reply

    def without(self, files: frozenset[File]) -> tuple[Message, ...]:
        left_out = files | self.files.keys() - self.shown
        if not left_out:
            return self._seen
        if left_out != self._left_out:
            self._written, self._left_out = [], frozenset(left_out)
        self._written += [_with_notes(message, self._left_out) for message in self._seen[len(self._written) :]]
        return tuple(self._written)

    def refuse(self, files: Sequence[File], *, stores: bool) -> None:
        digests = list(map(self._digest, files))
        self._refused.update(digests)
        if stores and self._notes is not None:
            self._notes.setdefault(_STORED_AS, {}).setdefault(self._model, []).extend(digests)

    def unannounced(self) -> list[File]:
        return [file for file in self.files if self.is_new(file) and file not in self._announced]

    def notice(self, files: Sequence[File], cause: str) -> NoticeEvent:
        self._announced.update(files)
        named = str(files[0]) + (f" and {len(files) - 1} more" if files[1:] else "")
        return logged_notice("file", f"{self._model} gets a note in place of {named}. {cause}")

    def _digest(self, file: File) -> str:
        return self._digests.get(file) or self._digests.setdefault(file, sha256(file.data).hexdigest()[:32])


def _with_notes(message: Message, left_out: frozenset[File]) -> Message:
    if isinstance(message, AssistantMessage) or left_out.isdisjoint(message.files):
        return message
    notes = [f"{file} could not be shown to you." for file in message.files if file in left_out]
    kept = tuple(file for file in message.files if file not in left_out)
    return replace(message, text="\n".join(filter(None, [message.text, *notes])), files=kept)


def _words(error: ModelError) -> str:
    return re.sub(r"\w+://\S+", "", str(error)).lower()


def _guesses(error: ModelError, history: _History, last: _Omission) -> list[_Omission]:
    """What to leave out next, the likeliest and smallest first."""
    words = _words(error)
    is_about_one = re.search(_TOO_LARGE, words) or re.search(_MALFORMED, words)
    lacking = [] if is_about_one else [kind for kind, said in _TAKES_NONE.items() if re.search(said, words)]
    kinds = tuple({*last.kinds, *lacking})
    untaken = frozenset(file for file in history.shown if file.media_type.startswith(kinds))
    rest = [file for file in history.shown if file not in untaken]
    new = [file for file in rest if history.is_new(file)]
    old = [file for file in rest if file not in new]
    largest = sorted(new or old, key=lambda file: len(file.data))[-1:]
    if error.status == 413 or re.search(_TOO_MANY, words):
        choices = [old, largest, new, rest]
    elif re.search(_TOO_LARGE, words):
        choices = [largest, new, old, rest]
    elif re.search(_ABOUT_FILES, words):
        named = [file for file in new if file.is_image == ("image" in words)]
        choices = [named, new, old, rest]
    else:
        choices = [new, rest]
    return [_Omission(untaken.union(files), kinds) for files in ([], *choices)]


# These are compiled only once a request is refused.
_ABOUT_FILES = r"image|picture|vision|modal|\bpdf|document|\bfile|media|mime|too large|\b413\b"
_TOO_LARGE = r"too (?:large|big|small)|too_large|exceed|larger|dimension|pixel|\bsize\b|resolution|\bpages\b|\d ?mb\b"
_TOO_MANY = r"many.image|too (?:many|much) (?:image|media|file)|(?:at most|up to|more than|maximum of) \d+ image"
_MALFORMED = r"format|mime|media.type|animated|corrupt|decod|base64|password|\b(?:png|jpe?g|gif|webp|bmp|tiff)\b|\brole"
_NOT_SUPPORTED = r"(?:inputs? |content )?(?:is|are) (?:not|only) supported"
_TAKES_NONE = {
    PICTURES: rf"\b(?:images?|image_url|vision|multi-?modal)\W{{1,2}}{_NOT_SUPPORTED}|unknown variant .image_url"
    r"|n[o']t support (?:image|vision|multi-?modal)|not a (?:multi-?modal|vision) model|support image input"
    r"|required for image input|at most 0 image|不支持.{0,2}(?:图片|图像|视觉|多模态)(?!格式|类型)",
    PDF: rf"\b(?:pdf|file|document)s?\W{{1,2}}{_NOT_SUPPORTED}|unknown variant .file"
    r"|n[o']t support (?:pdf|file|document)|unsupported content\[\]\.type",
}
