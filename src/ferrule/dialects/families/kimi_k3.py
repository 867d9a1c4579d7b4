"""Kimi K3: elements written `<|open|>TAG<|sep|>` and `<|close|>TAG<|sep|>`."""

import re

from ferrule.dialects.bodies.tags import Tags, attribute, refuse_stripped
from ferrule.dialects.dialect import NAME, Dialect, Form
from ferrule.tools.literals import Raw

_SEP = r"\s?<\|sep\|>"


def _tag(kind: str, name: str) -> re.Pattern[str]:
    """Servers put spaces into these, and the model leaves out the last token."""
    return re.compile(rf"<\|{kind}\|>\s?{name}(?:{_SEP}|(?=<\|(?:open|close)\|>))")


_TAGS = Tags(
    call=rf"<\|open\|>\s?call {attribute('tool', 'name')}[^<>]{{0,80}}{_SEP}(?:<\|open\|>json[^<>]{{0,80}}{_SEP})?",
    call_end=rf"(?:<\|close\|>json{_SEP})?<\|close\|>\s?call{_SEP}",
    argument=rf"<\|open\|>\s?argument {attribute('key', 'key')}[^<>]{{0,80}}{_SEP}",
    argument_end=rf"<\|close\|>\s?argument{_SEP}",
    value=lambda text, opener: text if 'type="string"' in opener[0] else Raw(text),
)

DIALECT = Dialect(
    name="kimi-k3",
    wrappers=(_tag("open", "tools"),),
    closers=(_tag("close", "tools"),),
    forms=(
        Form(_TAGS.call, _TAGS.read, start=r"<\|(?:open|close)\|>"),
        Form(f'responsetoolscall tool="{NAME}"', refuse_stripped, start="responsetoolscall"),
    ),
    spellings=("responsetoolscall",),
    reasoning=((_tag("open", "think"), _tag("close", "think")), (None, _tag("open", "response"))),
    separators=(_tag("close", "response"),),
    ends=(_tag("close", "message"), "<|end_of_msg|>"),
    results=("<|open|>message",),
)
