"""`wolfram`: ask WolframAlpha through its LLM API, which answers in plain text."""

from __future__ import annotations

import re
from functools import partial
from urllib.parse import urlencode

from ferrule.builtins.listing import line, query_schema
from ferrule.builtins.research.options import SETTINGS, ResearchOptions
from ferrule.builtins.service import Fault, Response, Service
from ferrule.tools import Tool

_DESCRIPTION = (
    "Ask WolframAlpha. Use it for algebra and calculus, for converting units, "
    "and for figures from science, geography and economics."
)
_PARAMETERS = query_schema(
    "English keywords or a formula, such as: France population, or: integrate x^2 sin x.",
    units={"type": "string", "enum": ["metric", "imperial"]},
    assumption={"type": "string", "maxLength": 300, "description": "Another reading that an earlier answer offered."},
)
_NOT_UNDERSTOOD = 501
_ANSWER_CHARS = 4000


def wolfram_tool(options: ResearchOptions) -> Tool:
    return Tool("wolfram", _DESCRIPTION, _PARAMETERS, partial(_wolfram, options), read_only=True)


async def _wolfram(options: ResearchOptions, query: str, units: str = "", assumption: str = "") -> str:
    service = Service(
        "WolframAlpha",
        options.wolfram_url,
        SETTINGS,
        headers={"authorization": f"Bearer {options.wolfram_appid}"},
        key=options.wolfram_appid,
        timeout=options.timeout,
        retries=1,
        diagnose=_diagnose,
    )
    query = line(query)
    params = {
        "input": query,
        "maxchars": _ANSWER_CHARS,
        "units": "nonmetric" if units == "imperial" else units or None,
        "assumption": assumption or None,
    }
    response = await service.get(params=params, accept=[_NOT_UNDERSTOOD])
    answer = response.text().strip()
    if not answer or answer.startswith(("<", '{"')):
        raise service.error("outage", f"the reply is no answer ({response.detail()})")
    if response.status == _NOT_UNDERSTOOD:
        return f"WolframAlpha has no answer. Try simpler English keywords. It said:\n{answer[:_ANSWER_CHARS]}"
    if "wolframalpha.com/input" in answer:
        return answer
    return f"{answer}\n\nSource: https://www.wolframalpha.com/input?{urlencode({'i': query})}"


def _diagnose(response: Response) -> Fault | None:
    if re.match(r"\s*(Error \d+: )?(invalid appid|appid missing)", response.text(), re.IGNORECASE):
        return Fault("key", response.detail())
    return None
