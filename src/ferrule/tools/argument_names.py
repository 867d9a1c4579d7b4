"""Find the declared argument that a model meant by another name. Being the only one left is no evidence."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping

from ferrule.tools.definition import Tool
from ferrule.tools.names import fold

# Coding agents name the same arguments differently, and a model keeps the names that it was trained on.
_SYNONYMS = (
    ("path", "file_path", "filename"),
    ("command", "cmd"),
    ("old_text", "old_string", "old_str"),
    ("new_text", "new_string", "new_str"),
)
_MEANINGS = {fold(name): fold(row[0]) for row in _SYNONYMS for name in row}
_FREE_TEXT = ("input", "text", "content", "code", "source", "script", "command", "cmd", "query", "patch", "diff")


def renamings(given: Collection[str], declared: Collection[str]) -> dict[str, str]:
    """For each undeclared name, the missing one that it respells or is a synonym of, if those two alone pair up."""
    unknown = {name: _meaning(name) for name in given if name not in declared}
    if not unknown:
        return {}
    missing = {name: _meaning(name) for name in declared if name not in given}
    claims, candidates = Counter(unknown.values()), Counter(missing.values())
    own = {meaning: name for name, meaning in missing.items()}
    return {name: own[meaning] for name, meaning in unknown.items() if claims[meaning] == candidates[meaning] == 1}


def aliases_among(tool: Tool, given: Collection[str]) -> Mapping[str, str]:
    """The tool's own, and if it takes nothing but a bare text, a word for such a text or its name's last."""
    if len(given) == 1 and list(tool.parameters["properties"]) == [tool.bare_parameter]:
        words = (*_FREE_TEXT, *re.split(r"[\W_]+", tool.name)[-1:])
        return dict.fromkeys(words, tool.bare_parameter or "") | tool.parameter_aliases
    return tool.parameter_aliases


def takes_all(tool: Tool, given: Collection[str]) -> bool:
    """Whether each name is one of the tool's arguments, as it stands or once it is renamed."""
    declared = tool.parameters["properties"]
    renamed, aliases = renamings(given, declared), aliases_among(tool, given)
    return all(name in declared or name in renamed or name in aliases for name in given)


def _meaning(name: str) -> str:
    folded = fold(str(name))
    return _MEANINGS.get(folded, folded)
