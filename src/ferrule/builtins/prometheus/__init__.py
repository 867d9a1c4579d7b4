"""The `prometheus` toolset. Nothing is contacted until a tool is called."""

from __future__ import annotations

from functools import partial
from typing import Any

from ferrule.builtins import Surroundings
from ferrule.builtins.drafting import draft_and_run
from ferrule.builtins.options import read_options
from ferrule.builtins.prometheus.server import PrometheusOptions, Server
from ferrule.errors import ToolError
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.schema import object_schema

_FIND = "Find Prometheus metrics by keywords, with their types, meanings and labels. Use it before you write PromQL."
_RUN = "Run PromQL that you wrote, at one moment, or over a span of time if you give start."
_ASK = "Answer a question from Prometheus when you do not know its metrics. Gives the PromQL used and its result."
_KEYWORDS = "Give a few English keywords that would find the Prometheus metrics for this question, and nothing else."
_RANGE = "The query is evaluated at each step of a span of time, so it must give an instant vector.\n"


def _text(description: str, longest: int, shortest: int = 0) -> dict[str, Any]:
    return {"type": "string", "minLength": shortest, "maxLength": longest, "description": description}


_SPAN = {
    "start": _text("For values over time: when to begin, as now-1h or 2025-01-31T12:00:00Z.", 40),
    "end": _text("The last or only moment, written like start. Leave it out for now.", 40),
}


class Prometheus(Toolset):
    """Find and query the metrics of a Prometheus server."""

    name = "prometheus"

    def __init__(self, surroundings: Surroundings) -> None:
        self._options = read_options(PrometheusOptions, self.name, surroundings.settings)
        self._server = Server(self._options)
        make = partial(Tool, read_only=True, timeout=self._options.timeout + 120)
        search = object_schema({"search": _text("English keywords or a metric's name, such as memory.", 400)})
        promql = object_schema({"query": _text("A PromQL expression.", 10_000, 1), **_SPAN}, "query")
        question = object_schema({"query": _text("The question, in plain words.", 4000, 1), **_SPAN}, "query")
        tools = [
            make("prometheus_metrics", _FIND, search, self._find, parameter_aliases={"query": "search"}),
            make("prometheus_query", _RUN, promql, self._run, parameter_aliases={"promql": "query", "time": "end"}),
            make("text2promql", _ASK, question, self._answer),
        ]
        super().__init__(tools=tools)

    async def _find(self, search: str = "") -> str:
        return await self._server.metrics(search.strip()) or "No metric was found. Try other words, or none."

    async def _run(self, query: str, start: str = "", end: str = "") -> str:
        return await self._server.query(self._server.span(start, end), query)

    async def _answer(self, context: Context, query: str, start: str = "", end: str = "") -> str:
        run = partial(self._server.query, self._server.span(start, end))
        words, model = query, self._options.model
        if any(char.isalpha() and not char.isascii() for char in query):  # metrics are named and described in English
            words += " " + await context.ask(query, instructions=_KEYWORDS, model=model or None)
        if not (metrics := await self._server.metrics(words, fill=True)):
            raise ToolError("The Prometheus server has no metrics. Tell the user.")
        facts = f"{_RANGE if start else ''}Put rate() around a counter. Use these metrics and labels:\n{metrics}"
        return await draft_and_run(context, query, run, language="PromQL", facts=facts, model=model)
