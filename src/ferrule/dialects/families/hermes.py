"""Qwen2.5, Qwen3, QwQ, Hermes and many fine-tunes: a JSON envelope in `<tool_call>`."""

import re
from collections.abc import Mapping
from typing import Any

from ferrule.dialects.bodies.writing import envelope
from ferrule.dialects.dialect import Dialect, Writing


def write_call(name: str, arguments: Mapping[str, Any]) -> str:
    return f"<tool_call>\n{envelope(name, arguments)}\n</tool_call>"


DIALECT = Dialect(
    name="hermes",
    wrappers=("<tool_call>", "<tool_calls>"),
    closers=("</tool_call>", "</tool_calls>"),
    reasoning=(("<think>", "</think>"),),
    # With no role after it, it begins no turn. Some fine-tunes write it in place of `<tool_call>`.
    separators=(re.compile(r"<\|im_start\|>(?=\s*[{\[<]|\n\s*[^\sa-z])"),),
    ends=("<|im_end|>", "<|endoftext|>"),
    results=("<tool_response>", "<tool_responses>", "<tool_result>", "<|im_start|>"),
    writing=Writing(
        prompt="# Tools\n\nYou can call these functions:\n<tools>\n{tools}\n</tools>\n\n"
        "Write each call like this, then stop and wait for its result:\n"
        '<tool_call>\n{"name": <function-name>, "arguments": <arguments-as-a-json-object>}\n</tool_call>',
        call=write_call,
    ),
)
