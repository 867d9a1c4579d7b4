"""The tables that a model is shown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from ferrule.builtins.sql.connection import Rows
from ferrule.errors import ToolError
from ferrule.support.yaml_file import suggestion

MOST_CHARS = 12_000


class Schema:
    def __init__(self, rows: Rows, only: Iterable[str], comments: Mapping[str, str]) -> None:
        self._definitions = {str(name): str(definition) for name, definition in rows.rows}
        self._comments = {
            name: " ".join(text.split()) for given, text in comments.items() for name in self._matches(given)
        }
        if only:
            kept = self.find(only, "Tell the user to correct tools.sql.tables.")
            self._definitions = {name: self._definitions[name] for name in kept}
        self.names = list(self._definitions)

    def find(self, wanted: Iterable[str], remedy: str = "Call sql_schema without tables to list them.") -> list[str]:
        names = []
        for given in wanted:
            if not (found := self._matches(given)):
                words = (f"There is no table {given}.", suggestion(given, list(self._definitions)), remedy)
                raise ToolError(" ".join(filter(None, words)))
            names += found
        return list(dict.fromkeys(names))

    def named_in(self, text: str) -> list[str]:
        """With or without their schemas. Only ASCII continues a name, as Chinese puts no space after one."""
        plain = _plain(text)

        def is_named(name: str) -> bool:
            whole, bare = re.escape(name), re.escape(name.rpartition(".")[2])
            return bool(re.search(rf"(?:(?<!\w){whole}|(?<![\w.]){bare})(?!\w)", plain, re.ASCII))

        return [name for name in self.names if is_named(_plain(name))]

    def define(self, names: Iterable[str]) -> str:
        return "\n".join(
            (f"-- {self._comments[name]}\n" if name in self._comments else "") + f"{self._definitions[name]};"
            for name in names
        )

    @property
    def is_large(self) -> bool:
        return len(self.names) > 1 and len(self.define(self.names)) > MOST_CHARS

    def outline(self) -> str:
        return "\n".join(f"{name}: {self._comments[name]}" if name in self._comments else name for name in self.names)

    def _matches(self, given: str) -> list[str]:
        if given in self._definitions:
            return [given]
        plain = _plain(given).removeprefix("public.")
        whole = [name for name in self._definitions if _plain(name) == plain]
        return whole or [name for name in self._definitions if _plain(name).endswith(f".{plain}")]


def _plain(name: str) -> str:
    return re.sub('["`]', "", name).lower()
