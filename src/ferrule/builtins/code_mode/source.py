"""Fit a script, as models write them, to what Monty runs. No line of code moves, so tracebacks stay true."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings

PRELUDE = """\
import asyncio, json
ToolError = RuntimeError
async def _or_exception(awaitable):
    try:
        return await awaitable
    except Exception as error:
        return error
def asyncio_gather(*awaitables, return_exceptions):
    return asyncio.gather(*[_or_exception(one) if return_exceptions else one for one in awaitables])
"""

_FENCED = re.compile(r"\s*(`{3,})\w*[ \t\r]*(\n.*\n)\s*\1\s*", re.DOTALL)


def runnable(code: str) -> str:
    code = fenced[2] if (fenced := _FENCED.fullmatch(code)) else code
    if code.lstrip("\r\n").startswith((" ", "\t")):  # only then, since dedent also empties blank lines in strings
        code = textwrap.dedent(code)
    return _with_own_gather(code) if "return_exceptions" in code else code


def _with_own_gather(code: str) -> str:
    """Monty's `gather` takes no keyword, and its modules cannot be patched. So such calls go to the prelude's."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree, lines = ast.parse(code), code.encode().splitlines(keepends=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return code  # Monty says what is wrong
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and any(one.arg == "return_exceptions" for one in node.keywords):
            line, start = lines[row := node.func.lineno - 1], node.func.col_offset
            lines[row] = line[:start] + re.sub(rb"^asyncio\.gather\b", b"asyncio_gather", line[start:])
    return b"".join(lines).decode()
