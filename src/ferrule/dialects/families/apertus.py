"""Apertus: a JSON list in which each tool's name is a key."""

from ferrule.dialects.dialect import Dialect

DIALECT = Dialect(
    name="apertus",
    wrappers=("<|tools_prefix|>",),
    closers=("<|tools_suffix|>",),
    reasoning=(("<|inner_prefix|>", "<|inner_suffix|>"),),
    ends=("<|assistant_end|>",),
)
