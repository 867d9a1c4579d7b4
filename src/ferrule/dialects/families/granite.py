"""Granite 3 and Granite 20B: a marker, then JSON."""

from ferrule.dialects.dialect import Dialect

DIALECT = Dialect(
    name="granite",
    wrappers=("<|tool_call|>", "<function_call>"),
    closers=("</function_call>", "</response>"),
    ends=("<|end_of_text|>",),
    results=("<|start_of_role|>",),
    enclosures=("<response>",),
)
