"""Keep the head and the tail of a stream that may never end."""

from ferrule.support.redaction import redact, without_known


class Output:
    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head, self._tail = bytearray(), bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (extra := len(self._tail) - self._half) > 0:
            del self._tail[:extra]
            self._dropped += extra

    def last_line(self) -> str:
        end = (self._head[-1000:] + self._tail)[-1000:].decode(errors="replace").strip()
        return redact(end.splitlines()[-1])[:200] if end else ""

    def __str__(self) -> str:
        gap = f"\n[{self._dropped:,} bytes of output are left out here]\n" if self._dropped else ""
        text = (self._head + gap.encode() + self._tail).decode(errors="replace")
        return without_known(text.replace("\0", "\ufffd")).rstrip("\n")
