"""OpenTelemetry spans for runs, model requests and calls. Until a program sets a tracer provider, none of it loads."""

from __future__ import annotations

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ferrule.messages import UserMessage
    from ferrule.models import Model
    from ferrule.runtime.hooks import Hooks
    from ferrule.sessions import Session


def hooks(
    agent_name: str, model: Model, session: Session, instructions: str, prompt: UserMessage | None
) -> tuple[Hooks, ...]:
    """The hooks that trace one run. There are none if nothing would record it."""
    if "opentelemetry.trace" not in sys.modules:
        return ()
    import opentelemetry.trace as api

    if isinstance(api.get_tracer_provider(), (api.ProxyTracerProvider, api.NoOpTracerProvider)):
        return ()  # the MCP library imports the API whether or not anyone listens
    from ferrule.runtime.tracing.spans import RunTrace

    return (RunTrace(agent_name, model, session, instructions, prompt).hooks(),)


def export_from_environment() -> AbstractContextManager[object]:
    """Send the spans made inside it to the collector that the standard variables name, if they name one."""
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", "")
    if not endpoint.strip() or os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() == "none":
        return nullcontext()
    from ferrule.runtime.tracing.export import exporting

    return exporting()
