"""Llama 3.1 to 3.3. Its calls are read as `json`, `pythonic` or, after `<function=NAME>`, `qwen3-coder`."""

import re

from ferrule.dialects.dialect import Dialect

DIALECT = Dialect(
    name="llama3",
    # Any other code after the tag is for an interpreter.
    wrappers=(re.compile(r"<\|python_tag\|>(?=\s*(?:[{<]|\[\s*\{|[\w.-]+\.call\(|[\w.-]*\Z))"),),
    separators=("<|python_tag|>",),
    ends=("<|eom_id|>", "<|eot_id|>"),
    results=("<|start_header_id|>",),
)
