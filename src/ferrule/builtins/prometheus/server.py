"""Prometheus's HTTP API. A dropped connection ends a query on the server, so cancelling needs nothing more."""

from __future__ import annotations

import asyncio
import base64
import json
import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from ferrule.builtins.drafting import QueryError
from ferrule.builtins.options import Url, option, secret
from ferrule.builtins.prometheus.promql import metrics_in, moment, render
from ferrule.builtins.service import Fault, Response, Service, ServiceError
from ferrule.errors import ConfigError, ToolError
from ferrule.support.threads import in_thread
from ferrule.support.yaml_file import suggestion

_LISTED, _WITH_LABELS, _LABEL_VALUES, _SAMPLED_SERIES = 30, 5, 8, 200
_ALERTS = ("ALERTS", "ALERTS_FOR_STATE")  # which exist only once an alert has been raised


@dataclass(frozen=True, slots=True)
class PrometheusOptions:
    url: Url = "http://127.0.0.1:9090"
    username: str = ""
    password: str = secret()
    token: str = secret()
    model: str = ""
    timeout: float = option(30, least=0.1, most=3600)
    max_series: int = option(50, least=1)
    max_points: int = option(30, least=2, most=10_000)


class Server:
    def __init__(self, options: PrometheusOptions) -> None:
        ways = (options.username or options.password, options.token, urlsplit(options.url).username)
        if sum(map(bool, ways)) > 1:
            raise ConfigError("tools.prometheus: Keep one of username and password, token, or a user in the url.")
        key, scheme = options.token, "Bearer"
        if ways[0]:
            key, scheme = base64.b64encode(f"{options.username}:{options.password}".encode()).decode(), "Basic"
        self._options = options
        self._service = Service(
            "Prometheus",
            options.url.removesuffix("/api/v1").removesuffix("/graph"),
            "tools.prometheus",
            headers={"authorization": f"{scheme} {key}"} if key else {},
            key=key,
            timeout=options.timeout + 2,
            diagnose=_diagnose,
        )

    def span(self, start: str, end: str) -> dict[str, float]:
        now = time.time()
        last = moment(end, now)
        if not start:
            return {"time": last} if end else {}
        if (first := moment(start, now)) >= last:
            raise ToolError("start must be before end. For the last hour, give start now-1h and no end.")
        # Whole seconds, counted back from the end, so that rounding never costs the latest point.
        seconds = round(last - first)
        step = max(math.ceil(seconds / (self._options.max_points - 1)), 1)
        return {"start": int(last) - seconds // step * step, "end": int(last), "step": step}

    async def query(self, span: Mapping[str, float], promql: str) -> str:
        path = "api/v1/query_range" if "start" in span else "api/v1/query"
        form = {"query": promql, "timeout": self._options.timeout, **span}
        try:
            body = (await self._service.post(path, form=form, repeatable=True)).json()
        except ServiceError as error:
            raise QueryError(str(error)) if error.kind == "request" else error from None
        text = render(body["data"], self._options.max_series, self._options.max_points)
        if not text:
            # A misspelt metric is no error to Prometheus.
            known = [*await self._get("label/__name__/values"), *_ALERTS]
            if unknown := [name for name in metrics_in(promql) if name not in known]:
                hint = await in_thread(lambda: suggestion(unknown[0], known))
                raise QueryError(f"There is no metric {unknown[0]}. {hint or 'Use one that the server has.'}")
            text = "The query ran and found no series. If you expected some, check its label values and its time."
        return "\n".join([text, *(f"Warning: {warning}" for warning in body.get("warnings", ()))])

    async def metrics(self, words: str, *, fill: bool = False) -> str:
        """The best matches, and with `fill` others after them. Empty if there are none."""
        names, metadata = await self._get("label/__name__/values"), await self._metadata()
        about = {name: _about(name, metadata) for name in names}
        found = await in_thread(lambda: _ranked(about, words)) if words else names
        if fill:
            found = list(dict.fromkeys([*found, *(["up"] if "up" in about else []), *names]))
        lines = [f"{name}{about[name]}" for name in found[:_LISTED]]
        sampled = await asyncio.gather(*map(self._labels, found[: _WITH_LABELS if words else 0]))
        for index, labels in enumerate(sampled):
            lines[index] += labels
        if len(found) > _LISTED:
            lines.append(f"({_LISTED} of {len(found):,} metrics.)")
        return "\n".join(lines)

    async def _get(self, path: str) -> Any:
        return (await self._service.get(f"api/v1/{path}")).json()["data"]

    async def _metadata(self) -> Any:
        """Not every server that speaks this API has any."""
        reply = await self._service.get("api/v1/metadata", accept=(404, 501))
        return reply.json()["data"] if reply.status == 200 else {}

    async def _labels(self, name: str) -> str:
        sample = await self._service.get(
            "api/v1/query", {"query": f"topk({_SAMPLED_SERIES}, {{__name__={json.dumps(name)}}})"}
        )
        values: dict[str, set[str]] = {}
        for series in sample.json()["data"]["result"]:
            for label, value in series["metric"].items():
                values.setdefault(label, set()).add(value)
        values.pop("__name__", None)
        return "".join(
            f"\n  {label}: {', '.join(sorted(seen)[:_LABEL_VALUES])}{', ...' if len(seen) > _LABEL_VALUES else ''}"
            for label, seen in values.items()
        )


def _about(name: str, metadata: Mapping[str, Any]) -> str:
    """A histogram's or summary's series are described under its name without their endings."""
    family, _, ending = name.rpartition("_")
    entries = metadata.get(name) or (ending in ("bucket", "sum", "count", "total") and metadata.get(family))
    if not entries:
        return " (gauge): 1 if the target is healthy, 0 if it is down." if name == "up" else ""
    return f" ({entries[0]['type']}): {entries[0]['help'][:200]}"


def _ranked(about: Mapping[str, str], words: str) -> list[str]:
    from ferrule.ranking.bm25 import BM25
    from ferrule.ranking.terms import terms

    if not about:
        return []
    index = BM25(Counter(terms(f"{name} {name} {text}")) for name, text in about.items())
    scores = dict(zip(about, index.scores(terms(words)).tolist(), strict=True))
    scores |= {name: float("inf") for name in words.split() if name in about}
    found = sorted((name for name in about if scores[name] > 0), key=lambda name: -scores[name])
    return found or [name for name in about if words.lower() in name.lower()]


def _diagnose(response: Response) -> Fault | None:
    try:
        body = json.loads(response.text())
    except ValueError:
        body = None
    status = body.get("status") if isinstance(body, dict) else None
    if status == "error":
        if body.get("errorType") in ("bad_data", "execution", "timeout"):
            return Fault("request", str(body.get("error")))
        return Fault("outage", str(body.get("error"))) if response.status == 200 else None
    if response.status == 404 or (response.status == 200 and status != "success"):
        return Fault("setup", f"there is no Prometheus API at its url (HTTP {response.status})")
    return None
