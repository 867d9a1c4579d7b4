"""Gemma 4 and FunctionGemma: `call:NAME{key:value}`, with a token in place of quotes."""

from functools import partial

from ferrule.dialects.bodies.json_like import read_named
from ferrule.dialects.dialect import NAME, Dialect, Form

DIALECT = Dialect(
    name="gemma4",
    wrappers=("<|tool_call>", "<start_function_call>"),
    closers=("<tool_call|>", "<end_function_call>"),
    forms=(Form(rf"call: ?{NAME}\s*(?=\{{)", partial(read_named, bare_text=True)),),
    spellings=("call:",),
    reasoning=(("<|channel>thought", "<channel|>"),),
    ends=("<turn|>",),
    results=("<|tool_response>", "<start_function_response>", "<|turn>"),
)
