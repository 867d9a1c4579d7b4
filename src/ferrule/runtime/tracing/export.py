"""Set up OpenTelemetry's SDK for one command. A fault in tracing is a warning, and never stops the command."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ferrule.support.packages import how_to_install
from ferrule.support.redaction import describe

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

log = logging.getLogger("ferrule")

EXPORT_SECONDS = 3
"""How long a collector that is down may delay the exit, unless the standard variable says otherwise."""


@contextmanager
def exporting() -> Iterator[None]:
    # The SDK's own notices come with tracebacks, and quote the headers that hold the collector's key.
    sdk_log, silence = logging.getLogger("opentelemetry"), logging.NullHandler()
    sdk_log.addHandler(silence)
    provider = None
    try:
        provider = _install()
    except ImportError:
        remedy = how_to_install("ferrule[tracing]")
        log.warning("An OTLP endpoint is set, but no traces are sent without the extra `tracing`. %s", remedy)
    except ValueError as error:
        log.warning("No traces are sent (%s). Check the OTEL_ variables.", describe(error))
    try:
        yield
    finally:
        if provider:
            provider.shutdown()
        sdk_log.removeHandler(silence)


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def _install() -> TracerProvider | None:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return None  # as under `opentelemetry-instrument`
    if _setting("PROTOCOL").strip().lower() == "grpc":
        raise ValueError("the protocol must be http/protobuf, mostly on port 4318")

    class Exporter(OTLPSpanExporter):
        failed = False

        def export(self, spans: Sequence[Any]) -> SpanExportResult:
            result = super().export(spans)
            if result is not SpanExportResult.SUCCESS and not self.failed:
                self.failed = True
                log.warning("The collector did not take the traces. Check OTEL_EXPORTER_OTLP_ENDPOINT and its headers.")
            return result

    exporter = Exporter(timeout=None if _setting("TIMEOUT") else EXPORT_SECONDS)
    resource = Resource.create({"service.name": "ferrule"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return provider
