"""A stored conversation as text for a terminal, as Markdown, and as JSON Lines."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator

from ferrule.cli.display import abridge, call_text
from ferrule.cli.terminal import harmless
from ferrule.messages import AssistantMessage, Message, ToolResult, UserMessage
from ferrule.sessions import Session
from ferrule.sessions.codec import as_record
from ferrule.sessions.journal import Stored
from ferrule.sessions.log import SessionLog

EXPORT_VERSION = 1
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_encoder = json.JSONEncoder(ensure_ascii=False)


def as_text(log: SessionLog) -> str:
    lines = []
    speaker = None
    for message in log.messages:
        if isinstance(message, ToolResult):
            lines.append("  " + _indented(_result_line(message)))
        else:
            if speaker != (speaker := _speaker(message)):
                lines.append(f"\n{speaker}:")
            if text := message.text.strip():
                lines.append("  " + _indented(text))
        if isinstance(message, AssistantMessage):
            lines += [f"  {line}" for line in _call_lines(log, message)]
        else:
            lines += [f"  {file}" for file in message.files]
    return "\n".join(lines).lstrip()


def as_markdown(session: Session) -> str:
    blocks = [f"# {_escaped(session.name)}"]
    for message in session.messages:
        blocks += _blocks(message)
    return "\n\n".join(blocks)


def as_json_lines(name: str, stored: Stored | None) -> str:
    """A line for the session and its notes, then one for each entry, with its files in base64."""
    id, entries, notes = stored or Stored("", (), {})
    values = {key: json.loads(text) for key, text in notes.items()}
    lines = [as_json({"kind": "session", "version": EXPORT_VERSION, "name": name, "id": id, "notes": values})]
    for entry in entries:
        record = as_record(entry, lambda data: base64.b64encode(data).decode())
        if isinstance(entry, ToolResult) and entry.full_text is not None:
            record["full_text"] = entry.full_text
        lines.append(as_json(record))
    return "\n".join(lines)


def as_json(value: object) -> str:
    """One line that is readable in any language, is valid UTF-8 and cannot steer a terminal."""
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", _encoder.encode(value))


def _call_lines(log: SessionLog, message: AssistantMessage) -> Iterator[str]:
    """Under each call are those that a script, a tool or a team member made inside it."""
    for call in message.calls:
        yield f"→ {abridge(call_text(call.name, call.arguments))}"
        for inner in (child := log.find_child(call.id)).messages:
            if isinstance(inner, AssistantMessage):
                yield from (f"  {line}" for line in _call_lines(child, inner))
            elif isinstance(inner, ToolResult):
                yield from (f"  {line}" for line in _result_line(inner).split("\n"))


def _result_line(result: ToolResult) -> str:
    return f"{'✓' if result.ok else '✗'} {result.name}: {abridge(result.text)}"


def _speaker(message: UserMessage | AssistantMessage) -> str:
    if isinstance(message, UserMessage):
        return "ferrule" if message.automatic else "User"
    return f"Assistant ({message.model})" if message.model else "Assistant"


def _indented(text: str) -> str:
    return text.replace("\n", "\n  ")


def _blocks(message: Message) -> Iterator[str]:
    if isinstance(message, ToolResult):
        yield f"### {'Result' if message.ok else 'Failure'} of {_escaped(message.name)}"
        yield _fenced(message.full_text or message.text)
    else:
        yield f"## {_escaped(_speaker(message))}"
        if isinstance(message, AssistantMessage) and message.reasoning.strip():
            yield from ("Reasoning:", _fenced(message.reasoning))
        if message.text.strip():
            yield _prose(message.text)
    if isinstance(message, AssistantMessage):
        for call in message.calls:
            yield f"### Call to {_escaped(call.name)}"
            yield _fenced(json.dumps(call.arguments, ensure_ascii=False, indent=2), "json")
    else:
        yield from (f"File: {_escaped(str(file)[1:-1])}" for file in message.files)


def _prose(text: str) -> str:
    """A quotation ends whatever its text leaves open. HTML and images would run or load, so they stay source."""
    if "<" in text or "![" in text:
        return _fenced(text)
    return "\n".join(f"> {line}" if line else ">" for line in harmless(text).strip("\n").split("\n"))


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{harmless(text)}\n{fence}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>#&~|$]", r"\\\g<0>", " ".join(harmless(text).split()))
