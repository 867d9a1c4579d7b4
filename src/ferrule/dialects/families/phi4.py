"""Phi-4-mini: a JSON list after `functools`, or between tokens."""

import re

from ferrule.dialects.dialect import Dialect

DIALECT = Dialect(
    name="phi4",
    wrappers=(re.compile(r"functools(?= ?(?:\[\s*)?\{|\[\s*\Z)"),),
    closers=("<|/tool_call|>",),
    results=("<|tool_response|>",),
    spellings=("functools[",),
)
