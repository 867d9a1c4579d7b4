"""gpt-oss: messages on channels. One that is addressed to a function is a call, whatever its channel."""

import re

from ferrule.dialects.bodies.json_like import read_arguments
from ferrule.dialects.dialect import NAME, Dialect, Form, Found
from ferrule.dialects.source import Source

_PART = r"(?:<\|channel\|>\s?\w+|<\|constrain\|>\s?\w*|json|code|commentary|analysis)"
_CHANNEL = r"(?:<\|channel\|>\s?\w+(?: json| code)?|(?:assistant)?(?:commentary|analysis)|assistant)"
_HEAD = rf"{_CHANNEL}?\s?to={NAME}(?:\s*{_PART}){{0,4}}\s*(?:<\|message\|>(?!<\w)|(?=\{{))"
_UNADDRESSED = rf"(?:\s*{_PART}){{0,2}}\s*<\|message\|>"


def _read(source: Source, head: re.Match[str]) -> Found | None:
    name = head["name"]
    if name in ("self", "user", "assistant"):
        return None
    if not source.names.find(name) and "<|" not in head[0]:  # with its tokens stripped, the header sticks to the name
        name = re.sub("(?:commentary|analysis)?(?:json|code)?$", "", name, count=1)
    return read_arguments(source, name, head.end())


DIALECT = Dialect(
    name="harmony",
    forms=(Form(_HEAD, _read, start=rf"<\|channel\|>|{_CHANNEL}?\s?to=", word="commentary to=", ends_reasoning=True),),
    reasoning=(
        (re.compile(rf"<\|channel\|>analysis{_UNADDRESSED}"), None),
        (re.compile(r"<\|channel\|>(?:analysis|commentary)(?=\.\.\.| [A-Z])"), None),  # its header was left unfinished
        (re.compile(r"\Aanalysis(?=[A-Z\u3400-\u9fff])|assistantanalysis(?!\s?to=)"), None),
    ),
    answers=(
        re.compile(rf"<\|channel\|>(?:final|commentary){_UNADDRESSED}"),
        re.compile(r"assistantfinal|assistantcommentary(?!\s?(?:to=|t?o?\Z))"),
    ),
    separators=("<|start|>assistant",),
    ends=("<|call|>", "<|return|>", "<|end|>"),
    results=("<|start|>functions", "<|start|>user", re.compile(r"functions\.[\w.-]{1,200} to=assistant")),
    spellings=("analysis ", "assistantfinal", "assistantcommentary to=", "assistantanalysis to=", "assistant to="),
)
