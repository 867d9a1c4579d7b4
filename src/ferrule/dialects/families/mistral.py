"""Mistral's models: `[TOOL_CALLS]`, then a JSON list or `NAME[ARGS]`."""

from ferrule.dialects.bodies.json_like import read_after_separator
from ferrule.dialects.dialect import NAME, Dialect, Form

DIALECT = Dialect(
    name="mistral",
    wrappers=("[TOOL_CALLS]",),
    closers=("[/TOOL_CALLS]",),
    forms=(Form(rf"{NAME}\s*(?:\[CALL_ID\]\s*\w*\s*(?:\[ARGS\]|(?=\{{))|\[ARGS\])", read_after_separator),),
    reasoning=(("[THINK]", "[/THINK]"),),
    ends=("</s>",),
    results=("[TOOL_RESULTS]", "[INST]"),
)
