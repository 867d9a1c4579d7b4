"""A shell that runs only the commands which an agent's file lists, as in `Bash(git log:*)`."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from ferrule.catalog.selection import Altered
from ferrule.errors import ToolError
from ferrule.tools import Context, Tool, Toolset

# Only what bash takes literally: no variable, substitution, redirection, comment, brace or bracket.
_PIECE = re.compile(r"""(&&|\|\||[;|\n])|(2>&1(?![^\s;|&])|'[^']*'|"[^"$`\\]*"|[^'"$`\\<>(){}#&])""")


def limited_shell(shell: Toolset, patterns: Sequence[str]) -> Toolset:
    rule = f"Only these commands may run: {', '.join(patterns)}. Use no variable, redirection or substitution."

    def check(arguments: Mapping[str, Any]) -> None:
        if not is_listed(arguments["command"], patterns):
            raise ToolError(f"The command did not run. {rule}")

    def limit(tool: Tool) -> Tool:
        def review(arguments: Mapping[str, Any], context: Context) -> Any:
            check(arguments)  # so that nobody is asked about a command that would be refused
            return tool.review and tool.review(arguments, context)

        async def run(context: Context, **arguments: Any) -> Any:
            check(arguments)
            return await tool.run(arguments, context)

        if tool.name != "shell":
            return tool
        limited, runner = copy.copy(tool), Tool(tool.name, "", tool.parameters, run)
        limited.function, limited.binding, limited.review = run, runner.binding, review
        limited.description = f"{tool.description} {rule}"
        return limited

    return Altered(shell, limit)


def is_listed(line: str, patterns: Sequence[str]) -> bool:
    """Whether each command of the line fits a pattern."""
    commands, place = [""], 0
    while piece := _PIECE.match(line, place):
        place = piece.end()
        if piece[1]:
            commands.append("")
        elif piece[2] != "2>&1":
            commands[-1] += piece[2]
    each = [one.strip(" \t") for one in commands]
    return place == len(line) and all(any(_fits(one, pattern) for pattern in patterns) for one in each if one)


def _fits(command: str, pattern: str) -> bool:
    """`git:*` and `git *` take in `git` and `git log`, but not `gitk`."""
    start = re.sub(r"[: ]\*$", "", pattern)
    plain = re.sub(r"[?\[]", r"[\g<0>]", start)
    return fnmatchcase(command, plain) or (start != pattern and fnmatchcase(command, f"{plain} *"))
