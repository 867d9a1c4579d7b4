"""Turn whatever a tool returned into text and files."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

from ferrule.messages import File

NO_OUTPUT = "(no output)"


class Rendered(NamedTuple):
    """A result that another process has rendered."""

    text: str
    files: tuple[File, ...]


def render(value: object) -> tuple[str, tuple[File, ...]]:
    """Text stays as it is and data becomes JSON. Each file, wherever it lies, leaves its label in the text."""
    if type(value) is str:
        return value, ()
    if type(value) is Rendered:
        return value
    if value is None:
        return NO_OUTPUT, ()
    files: list[File] = []
    data = _plain(value, files)
    if files and isinstance(data, list) and all(isinstance(item, str) for item in data):
        data = "\n".join(data)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False), tuple(files)


def _plain(value: Any, files: list[File]) -> Any:
    if isinstance(value, Enum):
        return _plain(value.value, files)
    if isinstance(value, int) and value.bit_length() > 14_000:
        return f"{Decimal(value):f}"  # str() refuses integers past 4,300 digits
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes) and b"\0" not in value:
        with suppress(UnicodeDecodeError):  # a program's output
            return value.decode()
    if file := _as_file(value):
        files.append(file)
        return str(file)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping) or (type(value).__name__ == "Row" and hasattr(value, "keys")):
        return {str(_plain(key, files)): _plain(item, files) for key, item in dict(value).items()}
    if isinstance(value, date | time):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name), files) for field in dataclasses.fields(value)}
    library = type(value).__module__.partition(".")[0]
    if library == "numpy" and hasattr(value, "dtype"):
        return _plain(_from_numpy(value), files)
    if library == "pandas" and hasattr(value, "axes") and not all(axis.is_unique for axis in value.axes):
        # As keys, labels that repeat would overwrite each other.
        labels = dict(zip(("index", "columns"), value.axes, strict=False))
        return _plain(labels | {"data": value.to_numpy(object)}, files)
    if hasattr(type(value), "__config__") and hasattr(type(value), "__fields__"):  # pydantic 1
        return _plain(value.dict(), files)
    for method in ("model_dump", "to_dict", "tolist", "to_list", "to_pylist"):  # pydantic, pandas, polars, Arrow
        if callable(getattr(type(value), method, None)):
            return _plain(getattr(value, method)(), files)
    if isinstance(value, Iterable) and type(value).__str__ is object.__str__:
        return [_plain(item, files) for item in value]
    return str(value)


def _from_numpy(value: Any) -> Any:
    """`tolist` alone makes a bare integer of a fine time, drops the names of fields, and adds digits to a float32."""
    kind = value.dtype
    if kind.kind == "f" and kind.itemsize != 8:
        return value.astype(str).astype(float).tolist()
    if kind.kind not in "mM" and not kind.names:
        return value.tolist()
    if value.ndim:
        return list(value)
    if kind.names:
        return {name: value[name] for name in kind.names}
    return str(value) if isinstance(value.item(), int) else value.item()


def _as_file(value: Any) -> File | None:
    if isinstance(value, File):
        return value
    if isinstance(value, bytes | bytearray):
        return File(bytes(value))
    # Pillow and other libraries offer their pictures to notebooks this way.
    if callable(getattr(type(value), "_repr_png_", None)) and isinstance(png := value._repr_png_(), bytes):
        return File(png, "image/png", "image.png")
    return None


def as_lines(*parts: str) -> str:
    """The parts of a result, without the empty ones."""
    return "\n".join(filter(None, parts))
