"""Read from a tool's source what it needs, where running it would not tell, or would tell too late."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

from ferrule.compat.imports import lacking
from ferrule.support.redaction import redact


def lacking_imports(path: Path) -> list[str]:
    """Jarvis's names that ferrule lacks and that the file imports inside its functions, with no `try` around."""
    found = (
        name
        for node in _unguarded(ast.parse(path.read_bytes()), in_function=False)
        if node.module and node.module.partition(".")[0] == "jarvis"
        for name in lacking(node.module, [one.name for one in node.names])
    )
    return list(dict.fromkeys(found))


def _unguarded(node: ast.AST, in_function: bool) -> Iterator[ast.ImportFrom]:
    if isinstance(node, ast.ImportFrom) and in_function:
        yield node
    elif not (isinstance(node, ast.Try) and node.handlers):
        for child in ast.iter_child_nodes(node):
            yield from _unguarded(child, in_function or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))


def condition_of(check: Callable[..., object]) -> str | None:
    """What a `check` tests, if it just returns that."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(check)))
    except (OSError, TypeError, SyntaxError):
        return None
    match [node.value for node in ast.walk(tree) if isinstance(node, ast.Return)]:
        case [ast.Compare() | ast.Call() | ast.BoolOp() as condition]:
            return redact(ast.unparse(condition))
    return None
