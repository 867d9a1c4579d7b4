"""Solar Open: an id, the name and the arguments, each after a token."""

from ferrule.dialects.bodies.json_like import read_after_separator
from ferrule.dialects.dialect import NAME, Dialect, Form

DIALECT = Dialect(
    name="solar",
    wrappers=("<|tool_calls|>", "<|tool_call:begin|>"),
    closers=("<|tool_call:end|>",),
    forms=(Form(rf"[\w-]*<\|tool_call:name\|>{NAME}<\|tool_call:args\|>", read_after_separator),),
    reasoning=(("<|think|>", None),),
    answers=("<|begin|>assistant", "<|content|>"),
    ends=("<|calls|>",),
    results=("<|begin|>tool",),
)
