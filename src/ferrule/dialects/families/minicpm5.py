"""MiniCPM5, the default local model: `<function name=...>` with `<param name=...>`, and CDATA."""

import re
from collections.abc import Mapping
from typing import Any

from ferrule.dialects.bodies.tags import Tags, attribute, refuse_stripped
from ferrule.dialects.bodies.writing import to_json, to_raw
from ferrule.dialects.dialect import NAME, Dialect, Form, Writing
from ferrule.tools.literals import Raw

_CDATA, _CDATA_END = "<![CDATA[", "]]>"


def _value(text: str, opener: re.Match[str]) -> Raw:
    if text.lstrip().startswith(_CDATA):
        text = text.strip().removeprefix(_CDATA).removesuffix(_CDATA_END).replace(_CDATA_END + _CDATA, "")
    return Raw(text)


_TAGS = Tags(
    call=rf"<function\s?{attribute('name', 'name')}\s?>",
    call_end=r"</function\s?>",
    argument=rf"<param\s?{attribute('name', 'key')}\s?>",
    argument_end=r"</param\s?>",
    value=_value,
    verbatim=(_CDATA, re.compile(r"\]\]>(?=\s*</param)")),
)


def _write(name: str, arguments: Mapping[str, Any]) -> str:
    def wrap(value: Any) -> str:
        return _CDATA + value + _CDATA_END if isinstance(value, str) and re.search("[<&\n]", value) else to_raw(value)

    body = "".join(f'<param name="{key}">{wrap(value)}</param>' for key, value in arguments.items())
    return f'<function name="{name}">{body}</function>'


DIALECT = Dialect(
    name="minicpm5",
    forms=(Form(_TAGS.call, _TAGS.read, start=r"<function(?: n|n)"), Form(f'name="{NAME}">', refuse_stripped)),
    spellings=("<function name=", 'name="'),
    models=r"minicpm-?5",
    writing=Writing(
        prompt="# Tools\n\nYou can call these functions:\n<tools>\n{tools}\n</tools>\n\n"
        f"Write each call like this, or just answer if you need none:\n{_write('function-name', {'key': 'value'})}\n"
        "Put a value that holds <, & or a line break in <![CDATA[...]]>.",
        call=_write,
        json_call=lambda name, arguments: f'<function name="{name}">{to_json(arguments)}</function>',
    ),
)
