"""Qwen3-Coder, Qwen3.5 and later, Nemotron 3, Step 3.5, Granite 4.2: `<function=NAME>` with `<parameter=KEY>`."""

import re
from collections.abc import Mapping
from typing import Any

from ferrule.dialects.bodies.tags import Tags
from ferrule.dialects.bodies.writing import to_raw
from ferrule.dialects.dialect import Dialect, Form, Writing
from ferrule.dialects.families import hermes
from ferrule.tools.literals import Raw


def _value(text: str, opener: re.Match[str]) -> Raw:
    newline = "\r\n" if text.startswith("\r\n") else "\n"
    return Raw(text.removeprefix(newline).removesuffix(newline))


_TAGS = Tags(
    call=r"""<function ?= ?["']?(?P<name>[^<>\n"'{]{1,200})["']?(?:>|(?=\n|\{))""",
    call_end=r"</function\s?>",
    argument=r"""<parameter(?: ?= ?| name=)["']?(?P<key>[^<>\n"']{1,200})["']?>""",
    argument_end=r"</ ?param(?:eters?)?(?:[=_][^<>\n]{1,200})?\s?/?>",
    value=_value,
    ends_may_be_missing=True,
)


def _write(name: str, arguments: Mapping[str, Any]) -> str:
    body = "".join(f"<parameter={key}>\n{to_raw(value)}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


DIALECT = Dialect(
    name="qwen3-coder",
    wrappers=("<zyphra_tool_call>",),
    closers=("</function>", "</zyphra_tool_call>"),
    forms=(Form(_TAGS.call, _TAGS.read, start="<function ?="),),
    models=r"qwen-?(?:3-coder|3\.[5-9]|4)|nemotron-?3",
    writing=Writing(
        prompt="# Tools\n\nYou can call these functions:\n<tools>\n{tools}\n</tools>\n\n"
        "Write each call like this, with nothing after it, then wait for its result:\n"
        + _write("function_name", {"parameter_name": "the value, which may span lines"}),
        call=_write,
        json_call=hermes.write_call,
    ),
)
