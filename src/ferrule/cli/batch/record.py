"""What each answer in an output was asked with, so that a restart can tell which are outdated.

It is a hidden file of hashes beside the output, whose own lines stay as programs expect them. An entry names the answer
too, so it says nothing of a line that was edited, or that a crash kept from being written.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from ferrule.agents.briefing import read_guide
from ferrule.agents.building import Builder
from ferrule.agents.spec import RunSpec
from ferrule.support.atomic import replace_file
from ferrule.support.home import AGENTS_FILE

FORMAT = 1
_SETTINGS = (
    "temperature",
    "top_p",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "reasoning_effort",
    "tool_choice",
    "stop",
    "prompt_template",
)


class Asked(NamedTuple):
    prompt: str = ""
    """Its digest."""
    options: str = ""
    """As `options_of` gives them. Empty for an answer that was found without a record."""


def digest(text: str) -> str:
    """It does not change when the text goes through a spreadsheet."""
    lines = "\n".join(text.replace("\0", "").strip().splitlines())
    return sha256(lines.encode(errors="backslashreplace")).hexdigest()[:16]


def options_of(builder: Builder, spec: RunSpec, *, is_local: bool) -> str:
    """Those that change what an answer says. Limits and permissions are left out: a restart raises them to go on."""
    options: dict[str, object] = {"model": spec.model, "agent": spec.agent}
    if is_local:
        file = builder.shelf.agent(spec.agent) if spec.agent else None
        standing = file.instructions if file else "" if spec.instructions else builder.settings.instructions
        settings = builder.model_settings(spec, file)
        options = {name: getattr(settings, name) for name in _SETTINGS} | {
            "model": builder.model(spec).name,
            "agent": file.name if file else "",
            "instructions": standing + spec.instructions,
            AGENTS_FILE: read_guide(builder.settings.workspace)[0],
            "team": sorted(spec.team),
            "use_when": sorted(spec.use_when),
        }
    options["tools"] = sorted(str(one).removeprefix("./") for one in spec.stored_tools())
    given = (
        f"{name}={digest(json.dumps(value))[:8]}" for name, value in options.items() if value not in (None, "", [])
    )
    return " ".join(sorted(given)) or "none"


def differences(before: Iterable[str], now: str) -> list[str]:
    """The names of the options that differ."""
    return sorted({one.partition("=")[0] for old in before for one in {*old.split()} ^ {*now.split()}} - {"none"})


class Record:
    def __init__(self, output: Path) -> None:
        self.path = output.with_name(f".{output.name}.asked")
        self.entries: dict[tuple[str, str], Asked] = {}
        """By an id's key and the digest of its result, the oldest first."""
        for line in self.path.read_bytes().splitlines() if output.exists() and self.path.exists() else ():
            with suppress(ValueError, TypeError):  # the answer of a damaged entry is reported as unchecked
                version, key, result, prompt, options = json.loads(line)
                if version == FORMAT:
                    self.entries[key, result] = Asked(prompt, sys.intern(options))

    def add(self, key: str, result: str, asked: Asked) -> None:
        self.entries[key, result] = asked
        append_durably(self.path, _line(key, result, asked))

    def keep(self, results: Mapping[str, str]) -> None:
        """Write the file again, with only the entries of these results."""
        kept = (_line(*pair, self.entries[pair]) for pair in results.items() if pair in self.entries)
        replace_file(self.path, b"".join(kept))


def append_durably(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _line(key: str, result: str, asked: Asked) -> bytes:
    return f"{json.dumps([FORMAT, key, result, *asked])}\n".encode()
