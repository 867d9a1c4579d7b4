"""A call that the provider's own parser turned down. It is the model's slip, and is read or reported like any other."""

from __future__ import annotations

import re

from ferrule.messages import RawCall
from ferrule.models.base import Request
from ferrule.models.portable import real_names

_FRAMES = ("{}", "```tool_code\n{}\n```", "<tool_call>{}</tool_call>")  # the provider may have cut the markers off


def read_slip(written: str, complaint: str, request: Request | None) -> list[RawCall]:
    """The calls in what the model wrote, or else one that is refused with the provider's complaint."""
    from ferrule.dialects.reading import Reading, raw_calls

    tools = request.tools if request and request.settings.tool_choice != "none" else ()
    for sent, real in real_names(tools).items():
        written = written.replace(sent, real)
    for frame in _FRAMES if tools and written else ():
        reading = Reading(tools)
        reading.chunks.append(frame.format(written))
        calls = raw_calls(reading.whole(), cut_off=False)
        if any(call.name for call in calls):
            return calls
    names = {tool.name for tool in tools}
    name = next((word for word in re.findall(r"[\w-]+", written) if word in names), "")
    return [RawCall(name, problem=complaint.rstrip("."))]
