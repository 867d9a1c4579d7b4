"""What the model sees of a session, and about how many tokens that is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ferrule.messages import END_OF_SUMMARY, AssistantMessage, File, Message, ToolResult, UserMessage
from ferrule.runtime.paging import cut
from ferrule.sessions.entries import Compaction
from ferrule.sessions.log import SessionLog

BYTES_PER_TOKEN = 3
"""A little high for English, and about right for code and Chinese."""
_TOKENS_PER_MESSAGE, _TOKENS_PER_BINARY_FILE = 4, 1000


def visible(log: SessionLog) -> Sequence[Message]:
    """Between compactions this only grows, and holds the same objects, so nothing is encoded twice."""
    if (compaction := log.compaction) is None:
        return tuple(log.as_shown())
    known, head = log.conversation.memo.get(visible, (None, ()))
    if known is not compaction:
        head = shortened(log, compaction, log.compacted_at)
        log.conversation.memo[visible] = compaction, head
    return (*head, *log.as_shown()[log.compacted_at :])


def shortened(log: SessionLog, compaction: Compaction, end: int) -> list[Message]:
    messages, start = log.as_shown(), compaction.start
    head: list[Message] = []
    if start:
        task = log.prompt_place(min(start + 1, end))
        start = max(start, task + 1)
        skills = (f"A skill that you loaded:\n{messages[place].text}" for place in compaction.kept if place < start)
        paths = (note for place, note in log.path_notes.items() if note and place < task)
        summary = "\n\n".join([*skills, *paths, compaction.summary])
        head = [_with_summary(messages[task] if task >= 0 else None, summary)]
    return head + [_abridged(messages[place], place, compaction) for place in range(start, end)]


def _with_summary(task: Message | None, summary: str) -> UserMessage:
    """One message, since many chat templates want the roles to take turns."""
    notes = f"<earlier_conversation>\n{summary}\n{END_OF_SUMMARY}"
    return replace(task, text=f"{notes}\n\n{task.text}") if isinstance(task, UserMessage) else UserMessage(notes)


def _abridged(message: Message, place: int, compaction: Compaction) -> Message:
    if not isinstance(message, ToolResult) or place in compaction.kept:
        return message
    length = min((length for end, length in compaction.abridged if place < end), default=None)
    if length is None:
        return message
    text = cut(message.full_text or message.text, message.id, length) if len(message.text) > length else message.text
    return replace(message, text=text, files=())


def tokens_in_text(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // BYTES_PER_TOKEN


def tokens_in(messages: Iterable[Message]) -> int:
    total = 0
    for message in messages:
        total += _TOKENS_PER_MESSAGE + tokens_in_text(message.text)
        if isinstance(message, AssistantMessage):
            total += tokens_in_text(message.reasoning)
            total += sum(tokens_in_text(f"{call.id} {call.name} {call.arguments}") for call in message.calls)
        else:
            total += sum(map(_tokens_in_file, message.files))
    return total


def _tokens_in_file(file: File) -> int:
    """The size of a picture, a PDF or a recording says little about its tokens."""
    try:
        return tokens_in_text(file.data.decode())
    except UnicodeDecodeError:
        return _TOKENS_PER_BINARY_FILE
