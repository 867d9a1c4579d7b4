"""Find the tool that a model meant. Only case, separators and a namespace are forgiven, and only if one tool fits."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property

from ferrule.tools.definition import Tool

MAX_NAME_CHARS = 200
_SEPARATORS = str.maketrans("", "", "_-. \\")
_NAMESPACE_END = re.compile(r"[.:]|__")
_HARMONY_TOKEN = re.compile(r"<\|(?:channel|constrain|message|end|call)\|>")


def fold(name: str) -> str:
    return name.translate(_SEPARATORS).casefold()


class Names:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self.exact = {tool.name: tool for tool in tools}
        self._aliases: dict[str, list[Tool]] = {}
        for tool in self.exact.values():
            for alias in set(tool.aliases):
                self._aliases.setdefault(alias, []).append(tool)

    def find(self, name: str) -> list[Tool]:
        """The tools that fit best. More than one is as bad as none."""
        if name in self.exact:
            return [self.exact[name]]
        # Markdown's escapes, and a token that leaked from Harmony's header, are no part of a name.
        name = _HARMONY_TOKEN.split(name)[0].replace("\\_", "_").strip()
        if name in self._aliases and name not in self.exact:
            return self._aliases[name]
        if len(name) > MAX_NAME_CHARS:
            return []
        for start in (0, *(namespace.end() for namespace in _NAMESPACE_END.finditer(name))):
            rest = name[start:]
            if found := [self.exact[rest]] if rest in self.exact else self._folded.get(fold(rest)):
                return self._of_server(name[:start], found) if start else found
        # Any other namespace before an alias may be that of another server, whose tool has the same short name.
        return self._aliases.get(name.removeprefix("functions."), [])

    def any_starts_with(self, text: str) -> bool:
        start = fold(text)
        index = bisect_left(self._sorted, start)
        return index < len(self._sorted) and self._sorted[index].startswith(start)

    def _of_server(self, namespace: str, found: list[Tool]) -> list[Tool]:
        """A server's name before a tool's means that server's tool, and never a namesake of it."""
        server = _NAMESPACE_END.split(namespace)[-2]
        prefix = f"mcp__{server}__"
        if not any(alias.startswith(prefix) for alias in self._aliases):
            return found
        return [tool for tool in found if any(alias.startswith(prefix) for alias in tool.aliases)]

    @cached_property
    def _folded(self) -> dict[str, list[Tool]]:
        folded: dict[str, list[Tool]] = {}
        for name, tool in self.exact.items():
            folded.setdefault(fold(name), []).append(tool)
        return folded

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted([*self._folded, *map(fold, self._aliases)])
