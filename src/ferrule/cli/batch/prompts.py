"""A batch's input: all of it is checked before anything runs, and only its ids stay in memory."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from ferrule.errors import ConfigError
from ferrule.support.text import BOM, as_text

_MOST_FAULTS = 20
_EXAMPLE = '{"id": "a1", "prompt": "What is 2 + 3?"}'


class Prompt(NamedTuple):
    id: str | int
    text: str

    @property
    def key(self) -> str:
        """7 and "7" are one id, since many programs turn one into the other."""
        return str(self.id)


@dataclass(frozen=True, slots=True)
class Prompts:
    lines: dict[str, int]
    """Where each key stands."""
    copy: IO[str]
    """The checked prompts, one on each line."""

    def __iter__(self) -> Iterator[Prompt]:
        self.copy.seek(0)
        return (Prompt(*json.loads(line)) for line in self.copy)


@contextmanager
def read_prompts(path: Path) -> Iterator[Prompts]:
    """They come from a checked copy, so the file may be a pipe, or change meanwhile."""
    with tempfile.TemporaryFile("w+", encoding="ascii") as copy:
        prompts = Prompts({}, copy)
        try:
            with path.open("rb") as source, tempfile.TemporaryFile() as data:
                shutil.copyfileobj(source, data)
                if not (text := as_text(data)):
                    raise ConfigError(f"{path} is binary, not text. Save it as UTF-8.")
                with text:
                    faults = _take(text, prompts)
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
        if faults or not prompts.lines:
            found = "\n".join(faults) or "It has no prompt."
            raise ConfigError(f"Nothing ran. Each line of {path} must be one object such as {_EXAMPLE}.\n{found}")
        yield prompts


def _take(file: IO[str], prompts: Prompts) -> list[str]:
    faults: list[str] = []
    for number, line in enumerate(file, 1):
        if not (line := line.lstrip(BOM).strip()):  # joined files have a BOM each
            continue
        try:
            prompt = _parse(line)
            if (first := prompts.lines.setdefault(prompt.key, number)) != number:
                raise ValueError(f"the id {prompt.id!r:.80} is also on line {first}")
        except ValueError as fault:
            if len(faults) == _MOST_FAULTS:
                return [*faults, "There are more."]
            faults.append(f"Line {number}: {fault}.")
        else:
            prompts.copy.write(json.dumps(prompt) + "\n")
    return faults


def _parse(line: str) -> Prompt:
    try:
        pairs = json.loads(line, object_pairs_hook=tuple, strict=False)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg}, column {error.colno})") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if not isinstance(pairs, tuple):
        raise ValueError("not an object")
    id, text = _field(pairs, "id"), _field(pairs, "prompt")
    if isinstance(id, bool) or not isinstance(id, str | int):
        raise ValueError("the id must be text or a whole number")
    if not isinstance(text, str):
        raise ValueError("the prompt must be text")
    return Prompt(id, text)


def _field(pairs: tuple[tuple[str, object], ...], name: str) -> object:
    values = [value for key, value in pairs if key.strip().lower() == name]
    if len(values) > 1:
        raise ValueError(f"more than one {name}")
    if not values or values[0] is None or (isinstance(values[0], str) and not values[0].strip()):
        raise ValueError(f"no {name}")
    return values[0]
