"""Tell from a function's code whether it keeps anything between calls, and so needs the same process every time.

In doubt the answer is yes, which only makes its calls share one process.
"""

from __future__ import annotations

import dis
import linecache
import logging
import re
import sys
from collections.abc import Iterator
from enum import Enum
from functools import cache
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from ferrule.support.printing import PRIVATE_PREFIX

_CONSTANTS = (str, bytes, int, float, type(None), Enum, PurePath, re.Pattern, logging.Logger)
_REFLECTION = ("eval", "exec", "globals")


def uses_state(function: object) -> bool:
    """Whether it, or a function of the user's that it calls, reaches a value that may change."""
    if _is_installed(function):  # a wrapper, around who knows what
        return True
    seen: set[int] = set()
    waiting: list[Any] = [function]
    while waiting:
        value = waiting.pop()
        if id(value) in seen or issubclass(type(value), _CONSTANTS) or _is_installed(value):
            continue
        seen.add(id(value))
        if type(value) in (tuple, frozenset):
            waiting += value
        elif type(value) is FunctionType and not (value.__closure__ or vars(value) or _reaches_out(value.__code__)):
            waiting += [value.__globals__.get(name) for name in _operands(value.__code__, "LOAD_GLOBAL")]
            waiting += [value.__defaults__, *(value.__kwdefaults__ or {}).values()]
        else:
            return True
    return False


def _is_installed(value: Any) -> bool:
    """A library's module, class or function, as opposed to the user's own."""
    if type(value) is BuiltinFunctionType:  # which may be a method, such as `cache.get`
        return type(value.__self__) is ModuleType
    if issubclass(type(value), ModuleType):
        return not value.__name__.startswith(PRIVATE_PREFIX)
    return issubclass(type(value), type | FunctionType) and not str(value.__module__).startswith(PRIVATE_PREFIX)


def _reaches_out(code: CodeType) -> bool:
    """Whether it names a variable that its file assigns anew, or gets at values that its code does not name."""
    changing = {*_assigned_anew(code.co_filename), *_REFLECTION}
    imported = {name.partition(".")[0] for name in _operands(code, "IMPORT_NAME")}
    named = _operands(code, "LOAD_GLOBAL", "STORE_GLOBAL")
    return bool(changing.intersection(named) or imported - sys.stdlib_module_names)


@cache
def _assigned_anew(file: str) -> set[str]:
    """The names in the file's `global` statements."""
    lines = re.findall(r"\bglobal\b(.*)", "".join(linecache.getlines(file)))
    return set(re.findall(r"\w+", " ".join(lines)))


def _operands(code: CodeType, *operations: str) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _operands(inner, *operations)
