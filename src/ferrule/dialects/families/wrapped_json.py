"""Families that only put ordinary JSON between markers of their own."""

from ferrule.dialects.dialect import Dialect

ALL = (
    Dialect(name="internlm", wrappers=("<|action_start|>", "<|plugin|>"), closers=("<|action_end|>",)),
    Dialect(name="gigachat", wrappers=("<|function_call|>", "function call<|role_sep|>"), ends=("<|message_sep|>",)),
    Dialect(
        name="nemotron-nano",
        wrappers=("<TOOLCALL>",),
        closers=("</TOOLCALL>",),
        ends=("<SPECIAL_12>",),
        results=("<TOOL_RESPONSE>",),
    ),
    Dialect(name="minimax-m1", ends=("<end_of_sentence>",), results=("<beginning_of_sentence>",)),
    Dialect(name="apriel", reasoning=((None, "[BEGIN FINAL RESPONSE]"),), ends=("[END FINAL RESPONSE]",)),
    Dialect(name="pangu", wrappers=("[unused11]",), closers=("[unused12]",)),
)
