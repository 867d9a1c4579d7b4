"""Claude-style prompts, and models that imitate them: `<invoke name=...>` with `<parameter name=...>`."""

import re
from typing import Any

from ferrule.dialects.bodies.tags import NAMESPACE, Tags, attribute
from ferrule.dialects.dialect import Dialect, Form
from ferrule.tools.literals import Raw, read_whole


def _value(text: str, opener: re.Match[str]) -> Any:
    """DSML flags strings. The flag may be wrong, and then the schema has the last word."""
    if 'string="true"' in opener[0]:
        return text
    if 'string="false"' in opener[0] and text.startswith('"') and isinstance(read := read_whole(text)[0], str):
        return read
    return Raw(text)


_REST = r"[^<>\n]{0,80}>"
TAGS = Tags(
    call=rf"<{NAMESPACE}invoke\s{{1,9}}{attribute('name', 'name')}{_REST}",
    call_end=rf"(?:</{NAMESPACE}invoke\s?>|(?<=/>))",
    argument=rf"<{NAMESPACE}parameter\s{{1,9}}(?:string=\S{{4,7}} )?{attribute('name', 'key')}{_REST}",
    argument_end=rf"</{NAMESPACE}parameter\s?>",
    value=_value,
)
_OLDER = Tags(
    call=r"<invoke>\s*<tool_name>(?P<name>[^<>]{1,200})</tool_name>(?:\s*<parameters\s?/?>)?",
    call_end=r"(?:</parameters>(?:\s*</invoke>)?|</invoke>)",
    argument=r"<(?P<key>[\w.-]{1,200})>",
    argument_end="</{key}>",
)

DIALECT = Dialect(
    name="invoke-xml",
    wrappers=("<function_calls>", "<dots_function_call>"),
    closers=("</function_calls>", "</dots_function_call>", "</invoke>"),
    forms=(
        Form(TAGS.call, TAGS.read, start=rf"<{NAMESPACE}invoke\b"),
        Form(_OLDER.call, _OLDER.read, start="<invoke>"),
    ),
    reasoning=(("<thinking>", "</thinking>"),),
    results=("<function_results>", "<function_result>"),
)
