"""Inkling: a JSON envelope in a message that is headed by the tool's name."""

import re

from ferrule.dialects.dialect import Dialect

DIALECT = Dialect(
    name="inkling",
    wrappers=(re.compile(r"(?:<\|message_model\|>)?[\w.-]{0,200}<\|content_invoke_tool_json\|>"),),
    reasoning=(("<|content_thinking|>", None),),
    answers=("<|end_message|>", "<|content_text|>"),
    separators=("<|message_model|>",),
    ends=("<|content_model_end_sampling|>",),
    results=("<|message_tool|>",),
)
