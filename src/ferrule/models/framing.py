"""Cut a reply's bytes into JSON chunks: server-sent events, JSON lines, an array, or one whole document."""

from __future__ import annotations

import codecs
import re
import time
from collections.abc import Iterator

import orjson

from ferrule.models.encoding import Json, loads, loads_exactly

_OBJECT_ARGUMENTS = re.compile(rb'"(?:arguments|args|input)"\s*:\s*\{')
_SSE_FIELDS = (b":", b"id:", b"retry:")


class Framer:
    def __init__(self) -> None:
        self.done = False
        """Whether `[DONE]` has come."""
        self.streamed = False
        """Whether any line was a chunk of its own."""
        self.document: Json | None = None
        """The body, if it was one JSON document."""
        self._line = bytearray()
        self._event = bytearray()  # an event's data that runs over several lines
        self._other = bytearray()
        self._bare = bytearray()
        self._failing = False
        self._decoded, self._progressed_at = -1, 0.0

    @property
    def held(self) -> int:
        return len(self._line) + len(self._event) + len(self._other) + len(self._bare)

    def stalled_for(self, decoded: int) -> float:
        """Seconds since the reply last grew, given how much of it has been decoded."""
        now = time.monotonic()
        if decoded != self._decoded or self._line:
            self._decoded, self._progressed_at = decoded, now
        return now - self._progressed_at

    def feed(self, data: bytes) -> Iterator[Json]:
        """Raises ValueError for an event that is not JSON: going on without it could change a call's arguments."""
        if b"\n" not in data:
            self._line += data
            return
        if self._line:
            data = bytes(self._line) + data
        lines = (data if self.streamed else data.removeprefix(codecs.BOM_UTF8)).split(b"\n")
        self._line[:] = lines.pop()
        may_round = _OBJECT_ARGUMENTS.search(data)
        for line in lines:
            if not (line or self._event):
                continue
            if line[:7] == b"data: {" and not (may_round or self._event or self._failing):
                try:  # nearly every line is this, so it goes straight to the parser
                    chunk = orjson.loads(line[6:])
                except ValueError:
                    pass
                else:
                    self.streamed = True
                    yield chunk
                    continue
            if line.startswith(b"data:"):
                payload = line[5:].strip()
                if payload == b"[DONE]":
                    self.done = True
                    return
                if not self._event and (chunk := _parse(payload)) is not None:
                    self.streamed = True
                    yield {"error": chunk.get("error", chunk)} if self._failing else chunk
                else:
                    self._event += payload
            elif line.startswith(b"error:"):  # older llama.cpp
                yield {"error": _parse(line[6:]) or line[6:].decode(errors="replace") or "no cause given"}
            elif line.startswith(b"event:"):
                self._failing = line[6:].strip() == b"error"
            elif self._event and not line.strip():
                yield _parse_whole(self._event)
                self._event.clear()
            elif not self._other and b'"done"' in line and (chunk := _parse(line)) is not None:  # Ollama's lines
                self.streamed = True
                yield chunk
            elif self.streamed and (self._bare or line.strip() == b"{"):  # Gemini breaks off with a bare error
                self._bare += line
            elif self.streamed and line.startswith(b"{"):
                yield _parse_whole(bytearray(line))
            elif not self.streamed and line.strip() and not line.startswith(_SSE_FIELDS):
                self._other += line

    def close(self) -> Iterator[Json]:
        """What is left when the body ends."""
        if not self.done:
            yield from self.feed(b"\n\n")
        if self.streamed:
            yield from [_parse_whole(self._bare)] if self._bare else ()
        elif self._other.lstrip().startswith(b"["):  # Gemini, where a gateway drops `alt=sse`
            yield from self._array()
        elif self._other:
            self.document = _parse_whole(self._other)
            yield self.document

    def _array(self) -> list[Json]:
        self.streamed = b'"candidates"' in self._other  # so one that was cut short is asked for again
        try:
            chunks: list[Json] = loads_exactly(bytes(self._other))
        except (ValueError, RecursionError):
            chunks = []
        if not (chunks and all(type(chunk) is dict for chunk in chunks) and (self.streamed or "error" in chunks[0])):
            raise ValueError(self._other[:2000].decode(errors="replace"))
        return chunks


def _parse(data: bytes) -> Json | None:
    try:
        chunk = loads_exactly(data) if _OBJECT_ARGUMENTS.search(data) else loads(data)
    except (ValueError, RecursionError):
        return None
    return chunk if type(chunk) is dict else None


def _parse_whole(data: bytearray) -> Json:
    if (chunk := _parse(bytes(data))) is None:
        raise ValueError(data[:2000].decode(errors="replace"))
    return chunk
