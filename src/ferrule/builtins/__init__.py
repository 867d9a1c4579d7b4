"""The tools that ship with ferrule."""

from ferrule.tools import Tool


def builtin_tools() -> dict[str, Tool]:
    from ferrule.builtins.calculator import calculate

    return {calculate.name: calculate}
