"""Find, without running anything, the files beside a tool file that it may import later, inside a function."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
"""The fields that hold statements. Expressions are most of a file, and hold no import."""


def may_import(file: Path) -> set[Path]:
    """Those that its import statements name, and so on through theirs."""
    found, waiting = {file}, [file]
    while waiting:
        for module in _modules_named_in(waiting.pop(), file.parent):
            for candidate in (module.with_suffix(".py"), module / "__init__.py"):
                if candidate not in found and candidate.is_file():
                    found.add(candidate)
                    waiting.append(candidate)
    return found - {file}


def _modules_named_in(file: Path, folder: Path) -> Iterator[Path]:
    """As paths without a suffix. `import a.b` runs both `a` and `a.b`."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):  # it cannot be imported either
        return
    statements: list[ast.AST] = [*tree.body]
    for node in statements:
        statements += (one for block in _BLOCKS for one in getattr(node, block, ()))
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
            start = file.parents[min(level, len(file.parents)) - 1] if level else folder
            for alias in node.names:
                parts = [part for part in f"{module}.{alias.name}".split(".") if part]
                yield from (start.joinpath(*parts[: end + 1]) for end in range(len(parts)))
