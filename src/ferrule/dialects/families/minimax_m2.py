"""MiniMax M2: `invoke-xml` in a wrapper of its own."""

from ferrule.dialects.dialect import Dialect

DIALECT = Dialect(name="minimax-m2", wrappers=("<minimax:tool_call>",), ends=("[e~[",), results=("]~b]",))
