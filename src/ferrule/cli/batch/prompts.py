"""A batch's input: all of it is checked before anything runs, and then only its ids stay in memory."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple

from ferrule.cli.batch.columns import find_table
from ferrule.errors import ConfigError
from ferrule.support import tables
from ferrule.support.text import BOM, SAMPLE_BYTES, as_text, decode, encoding_of

_MOST_FAULTS = 20
_EXAMPLE = '{"id": "a1", "prompt": "What is 2 + 3?"}'

_Fields = tuple[tuple[str, object], ...]


class Prompt(NamedTuple):
    id: str | int
    text: str

    @property
    def key(self) -> str:
        """7 and "7" are one id, since many programs turn one into the other."""
        return str(self.id)


@dataclass(slots=True)
class Prompts:
    lines: dict[str, int]
    """Where each key stands."""
    copy: IO[str]
    """The checked prompts, one on each line."""
    separator: str = ","
    """The one that the user's spreadsheet expects in a CSV file, as far as the input tells."""

    def __iter__(self) -> Iterator[Prompt]:
        self.copy.seek(0)
        return (Prompt(*json.loads(line)) for line in self.copy)


@contextmanager
def read_prompts(path: Path, sheet: str | None = None) -> Iterator[Prompts]:
    """They come from a checked copy, so the file may be a pipe, or change meanwhile."""
    with tempfile.TemporaryFile("w+", encoding="ascii") as copy:
        prompts = Prompts({}, copy)
        try:
            with path.open("rb") as source, tempfile.TemporaryFile() as data:
                shutil.copyfileobj(source, data)
                data.seek(0)
                is_table = sheet is not None or _is_table(path, data.read(SAMPLE_BYTES))
                data.seek(0)
                faults = _take_rows(data, path, sheet, prompts) if is_table else _take_lines(data, path, prompts)
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
        if faults or not prompts.lines:
            found = "\n".join(faults) or "It has no prompt."
            rule = f"Each line of {path} must be one object such as {_EXAMPLE}."
            raise ConfigError(f"Nothing ran. {f'Mend {path}.' if is_table else rule}\n{found}")
        yield prompts


def _is_table(path: Path, start: bytes) -> bool:
    """A pipe has no ending, and a spreadsheet saves tab-separated text as .txt."""
    is_json = path.suffix.lower() in (".jsonl", ".json", ".ndjson") or (decode(start) or "").lstrip().startswith("{")
    return tables.is_packed(start) or not is_json


def _take_rows(data: BinaryIO, path: Path, sheet: str | None, prompts: Prompts) -> list[str]:
    table = find_table(tables.read(content := data.read(), str(path), "prompt"), str(path), sheet)
    if not tables.is_packed(content):
        try:
            content.decode(encoding_of(content) or "utf-8")
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise ConfigError(f"Line {line} of {path} is not in the encoding of the rest. Save it as UTF-8.") from None
    prompts.separator = ";" if table.sheet.separator == ";" else ","
    rows = ((row.number, partial(table.fields, row, position)) for position, row in enumerate(table.rows(), 1))
    return _take(rows, "row", prompts)


def _take_lines(data: BinaryIO, path: Path, prompts: Prompts) -> list[str]:
    if not (text := as_text(data)):
        raise ConfigError(f"{path} is binary, not text. Save it as UTF-8.")
    with text:
        lines = enumerate((line.lstrip(BOM).strip() for line in text), 1)  # joined files have a BOM each
        return _take(((number, partial(_parse, line)) for number, line in lines if line), "line", prompts)


def _take(entries: Iterable[tuple[int, Callable[[], _Fields]]], unit: str, prompts: Prompts) -> list[str]:
    faults: list[str] = []
    for number, fields in entries:
        try:
            prompt = _checked(fields())
            if (first := prompts.lines.setdefault(prompt.key, number)) != number:
                raise ValueError(f"the id {prompt.id!r:.80} is also on {unit} {first}")
        except ValueError as fault:
            if len(faults) == _MOST_FAULTS:
                return [*faults, "There are more."]
            faults.append(f"{unit.title()} {number}: {fault}.")
        else:
            prompts.copy.write(json.dumps(prompt) + "\n")
    return faults


def _parse(line: str) -> _Fields:
    try:
        pairs = json.loads(line, object_pairs_hook=tuple, strict=False)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg}, column {error.colno})") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if not isinstance(pairs, tuple):
        raise ValueError("not an object")
    return pairs


def _checked(pairs: _Fields) -> Prompt:
    id, text = _field(pairs, "id"), _field(pairs, "prompt")
    if isinstance(id, bool) or not isinstance(id, str | int):
        raise ValueError("the id must be text or a whole number")
    if not isinstance(text, str):
        raise ValueError("the prompt must be text")
    return Prompt(id, text)


def _field(pairs: _Fields, name: str) -> object:
    values = [value for key, value in pairs if key.strip().lower() == name]
    if len(values) > 1:
        raise ValueError(f"more than one {name}")
    if not values or values[0] is None or (isinstance(values[0], str) and not values[0].strip()):
        raise ValueError(f"no {name}")
    return values[0]
