"""Amazon's binary event stream, in which Bedrock wraps the events of Claude's replies."""

from __future__ import annotations

import base64
import re
import struct
import zlib
from collections.abc import Iterator

from ferrule.models.encoding import Json, loads, loads_exactly
from ferrule.models.framing import Framer

_PRELUDE = struct.Struct(">III")  # the frame's length, that of its headers, and a checksum of the two
_CHECKSUM_SIZE = 4
_FAILURE = re.compile(rb":(?:exception-type|error-code)\x07..([A-Za-z]+)", re.DOTALL)
_STATUSES = {"validationexception": 400, "accessdeniedexception": 403, "throttlingexception": 429}


class EventStreamFramer(Framer):
    def __init__(self) -> None:
        super().__init__()
        self._is_binary: bool | None = None

    def feed(self, data: bytes) -> Iterator[Json]:
        if self._is_binary is None:  # a proxy may answer with text, while a frame starts with its length
            self._is_binary = data.startswith(b"\0")
        if not self._is_binary:
            yield from super().feed(data)
            return
        waiting = self._line
        waiting += data
        while len(waiting) >= _PRELUDE.size:
            length, headers_length, _ = _PRELUDE.unpack_from(waiting)
            self.streamed = True
            _verify(waiting[: _PRELUDE.size])
            if len(waiting) < length:
                return
            frame = bytes(waiting[:length])
            del waiting[:length]
            _verify(frame)
            start = _PRELUDE.size + headers_length
            yield from _chunks(frame[_PRELUDE.size : start], frame[start:-_CHECKSUM_SIZE])

    def close(self) -> Iterator[Json]:
        return iter(()) if self._is_binary else super().close()


def _verify(data: bytes | bytearray) -> None:
    if len(data) < _PRELUDE.size or zlib.crc32(data[:-_CHECKSUM_SIZE]) != int.from_bytes(data[-_CHECKSUM_SIZE:]):
        raise ValueError("a frame is damaged")


def _chunks(headers: bytes, payload: bytes) -> Iterator[Json]:
    fields = loads(payload or b"{}")
    if failure := _FAILURE.search(headers):
        name = failure[1].decode()
        error = {"message": fields.get("message") or name, "code": name, "status_code": _STATUSES.get(name.lower())}
        yield {"type": "error", "error": error}
    elif "bytes" in fields:
        yield loads_exactly(base64.b64decode(fields["bytes"]))
