"""Kimi K2: the name stands only inside the call's id, `functions.NAME:INDEX`."""

import re

from ferrule.dialects.bodies.json_like import read_arguments
from ferrule.dialects.dialect import NAME, Dialect, Form, Found
from ferrule.dialects.source import Source


def _read(source: Source, head: re.Match[str]) -> Found:
    source.wrapped = True
    found = read_arguments(source, re.sub(r":\d+$", "", head["name"]), head.end())
    return found._replace(calls=[call._replace(id=head["name"]) for call in found.calls])  # it wants its id back


DIALECT = Dialect(
    name="kimi-k2",
    wrappers=("<|tool_calls_section_begin|>", "<|tool_call_section_begin|>"),
    closers=("<|tool_calls_section_end|>", "<|tool_call_section_end|>"),
    forms=(Form(rf"{NAME}\s*<\|tool_call_argument_begin\|>", _read),),
    spellings=("functions.",),
    reasoning=(("◁think▷", "◁/think▷"),),
    results=("<|im_system|>", "<|im_user|>"),
)
