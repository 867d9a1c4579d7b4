"""Keep text from outside, such as a tool's result, from closing its block or forging a turn in a prompt.

A backslash goes into each marker. It stays readable, and is no longer the token that the model obeys.
"""

from __future__ import annotations

import re

from ferrule.dialects.registry import syntax

_CANDIDATE = re.compile(r"[<\[\]✿`]|(?:^|(?<=\r))[ \t*]*(?=\w)", re.MULTILINE)
# Chat templates' own tokens, and the tags of tool lists, which no reply holds and so no dialect lists.
_TEMPLATE_TOKEN = re.compile(
    r"<[|｜][^<>\n]{1,60}>|<[^<>\s]{1,60}[|｜]>|\[/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|gMASK)\]|\]~[!b]"
    r"|</?(?:tools?|tools_section|tool_results?|tool_response|function|parameter|arg_key|arg_value|param|stdout|stderr"
    r"|s|bos|sop|SYS|\w+_of_turn|seed:\w+)\s*>"
)
_LABEL = re.compile(r"(?:Action Input|Action|Question)\**[ \t]*(?=[:：])")


def defuse(text: str) -> str:
    known = syntax()

    def neutral(found: re.Match[str]) -> int | None:
        """Where the backslash goes."""
        start, end = found.span()
        if found[0].strip(" \t*"):
            is_marker = _TEMPLATE_TOKEN.match(text, start) or known.marker_at(text, start)
            return end if is_marker or known.starts.match(text, start) else None
        if label := known.label_at(text, end):
            return end + len(re.split("[:：]", text[end : label.end])[0])
        return action.end() if (action := _LABEL.match(text, end)) else None

    cuts = [cut for found in _CANDIDATE.finditer(text) if (cut := neutral(found)) is not None]
    return "\\".join(text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True))
