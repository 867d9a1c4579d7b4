"""Read the few facts that ferrule needs from the head of a GGUF file.

The `gguf` package's reader takes seconds over the vocabulary, and this runs at every start.
"""

import mmap
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ferrule.errors import ConfigError

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9


@dataclass(frozen=True, slots=True)
class Header:
    name: str
    context_length: int
    width: int


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            fields = _fields(data)
        family = fields["general.architecture"]
        return Header(
            name=f"{fields.get('general.name', '')} {fields.get('general.basename', '')}".strip() or path.stem,
            context_length=int(fields.get(f"{family}.context_length", 0)),
            width=int(fields.get(f"{family}.embedding_length", 0)),
        )
    except OSError as error:
        raise ConfigError(f"Could not read {path}: {error.strerror}. Check the path and its permissions.") from error
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError, struct.error) as error:
        raise ConfigError(
            f"{path} is not a GGUF model, or is damaged. Check the path, or get the file again."
        ) from error


def _fields(data: mmap.mmap) -> dict[str, Any]:
    magic, version, _tensors, count = struct.unpack("<4sIQQ", data.read(24))
    if magic != b"GGUF" or version < 2:
        raise ValueError("unknown format")
    return {_value(data, _STRING): _value(data, _number(data, "I")) for _ in range(count)}


def _number(data: mmap.mmap, code: str) -> Any:
    return struct.unpack(f"<{code}", data.read(struct.calcsize(code)))[0]


def _value(data: mmap.mmap, kind: int) -> Any:
    """One value. An array is skipped, and reads as empty."""
    if kind == _STRING:
        return data.read(_number(data, "Q")).decode(errors="replace")
    if kind != _ARRAY:
        return _number(data, _NUMBERS[kind])
    kind, count = _number(data, "I"), _number(data, "Q")
    if kind in _NUMBERS:
        data.seek(count * struct.calcsize(_NUMBERS[kind]), 1)
    else:
        for _ in range(count):
            _value(data, kind)
    return ()
