"""ChatGLM3: the tool's name on a line, then `tool_call(...)` in a fence."""

import re

from ferrule.dialects.bodies.json_like import skip_closing_fence
from ferrule.dialects.bodies.python import read_parenthesised
from ferrule.dialects.bodies.writing import json_list, keywords
from ferrule.dialects.dialect import NAME, Dialect, Form, Found, Writing
from ferrule.dialects.families import glm4
from ferrule.dialects.source import Source
from ferrule.tools.literals import LiteralReader


def _read(source: Source, head: re.Match[str]) -> Found | None:
    name = head["name"]
    if not (source.names.find(name) or ("_" in name and name.isascii())):
        return None  # a word of prose, or `interpreter`
    source.wrapped = True
    reader = LiteralReader(source.text, head.end(), python=True)
    call = read_parenthesised(reader, name)
    return Found([call], skip_closing_fence(source, reader.position))


DIALECT = Dialect(
    name="chatglm3",
    forms=(Form(rf"{NAME}[ \t\r]*\n\s*```\w*\s*tool_call\(", _read),),
    separators=("<|assistant|>",),
    results=("<|observation|>", "<|user|>", "<|system|>"),
    models=r"chatglm|glm-?3",
    writing=Writing(
        prompt="Answer as well as you can. You have these tools:\n{tools}\n\n"
        "To call one, write its name on a line of its own and then the arguments:\n"
        "tool_name\n```python\ntool_call(argument='value')\n```",
        tools=json_list,
        call=lambda name, arguments: f"{name}\n```python\ntool_call({keywords(arguments)})\n```",
        json_call=glm4.write_call,
        result="<|observation|>\n{text}",
        stop=("<|observation|>", "<|user|>"),
    ),
)
