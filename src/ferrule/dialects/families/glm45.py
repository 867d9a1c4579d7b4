"""GLM-4.5 and later, Hunyuan Hy3, Ling 3, Laguna, LongCat: a name, then `<arg_key>` and `<arg_value>`."""

import re
from collections.abc import Mapping
from typing import Any

from ferrule.dialects.bodies.tags import Tags
from ferrule.dialects.bodies.writing import to_raw
from ferrule.dialects.dialect import NAME, Dialect, Form, Found, Writing
from ferrule.dialects.families import hermes
from ferrule.dialects.source import Source


def _tag(name: str) -> str:
    """Each family adds a prefix or a suffix of its own."""
    return rf"(?:\w{{1,20}}[_|])?{name}(?::\w{{1,20}})?>"


_KEY, _VALUE, _TYPE = (_tag(f"(?:arg|param)_{part}") for part in ("key", "value", "type"))
_TAGS = Tags(
    call=rf"<{_tag('tool_call')}\s?[\w.-]{{1,200}}",
    call_end=f"</{_tag('tool_call')}",
    argument=rf"(?:<{_KEY}\s{{0,9}}){{1,2}}(?P<key>[^<>\n]{{1,200}})(?:\s{{0,9}}</?{_KEY}){{1,2}}"
    rf"(?:\s{{0,9}}<{_TYPE}\w*</{_TYPE})?(?:\s{{0,99}}<{_VALUE}|\n)?",
    argument_end=f"</{_VALUE}",
)


def _read(source: Source, head: re.Match[str]) -> Found | None:
    if not (source.wrapped or (head["arguments"] and source.names.find(head["name"]))):
        return None
    source.wrapped = True
    return _TAGS.read(source, head)


def _write(name: str, arguments: Mapping[str, Any]) -> str:
    pairs = (f"<arg_key>{key}</arg_key>\n<arg_value>{to_raw(value)}</arg_value>\n" for key, value in arguments.items())
    return f"<tool_call>{name}\n{''.join(pairs)}</tool_call>"


DIALECT = Dialect(
    name="glm45",
    wrappers=("<longcat_tool_call>", "<iquest_tool_call>"),
    closers=("</longcat_tool_call>", "</iquest_tool_call>"),
    forms=(Form(rf"{NAME}(?:<{_tag('tool_sep')})?(?=\s*(?:(?P<arguments><{_KEY})|<)|[ \r]*\n\s*\Z)", _read),),
    reasoning=(("<longcat_think>", "</longcat_think>"),),
    ends=("<|role_end|>", "<|hy_eos|>", "<|ifm|im_end|>", "</assistant>"),
    models=r"glm-?(?:4[._-][5-9](?!\d*b)|[5-9])",
    writing=Writing(
        prompt="# Tools\n\nYou can call these functions:\n<tools>\n{tools}\n</tools>\n\n"
        "Write each call like this, then stop and wait for its result:\n" + _write("function_name", {"key": "value"}),
        call=_write,
        json_call=hermes.write_call,
        stop=("<tool_response>", "<|observation|>"),
    ),
)
