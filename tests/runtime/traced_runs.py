"""Runs for test_tracing.py, under a real tracer provider. Prints each one's spans as JSON."""

import asyncio
import json
import logging
import os
import threading
from contextlib import aclosing, suppress

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from ferrule import Agent, Context, Limits, ModelError, ModelSettings, Usage
from ferrule.models import Finish, RawCall
from ferrule.testing import ScriptedModel, call
from tests.helpers import add

KEY = 'sk-with"a-quote'
tracer = trace.get_tracer("test")


class Hosted(ScriptedModel):
    name = "openai:gpt-x"

    async def stream(self, request):
        tracer.start_span("http").end()
        async for part in super().stream(request):
            yield part


async def endless() -> None:
    """Never end."""
    await asyncio.Event().wait()


async def nested():
    delegated = threading.Event()

    def blocking() -> None:
        """Wait for the other calls."""
        delegated.wait(10)
        tracer.start_span("in a thread").end()

    async def delegate(context: Context) -> None:
        """Ask another agent."""
        await asyncio.sleep(0.1)
        await context.call_tool("calculate", {"text": "1"})
        await Agent(Hosted("ok"), name="inner").run("Go.")
        delegated.set()

    model = ScriptedModel([[call("blocking"), call("delegate"), call("add", a=1, b=2)], "All done."])
    with tracer.start_as_current_span("app"):
        async for _ in Agent(model, tools=[blocking, delegate, add, "calculate"], name="outer").stream("Go."):
            tracer.start_span("consumer").end()


async def plain():
    def echo(text: str) -> str:
        """Say it back."""
        return text

    first = [RawCall("echo", {"text": f"private {KEY}"}, "c1"), Finish("stop", Usage(10, 1, 0, 1))]
    model = Hosted([first, ["private answer", Finish("length", Usage(20, 2, 8, 1, 4))]])
    settings = ModelSettings(temperature=0)
    agent = Agent(model, tools=[echo], name="clerk", instructions="private instructions", settings=settings)
    await agent.run(f"private prompt {KEY}")


async def providers():
    for provider in ("gemini", "azure", "mistral", "openai-responses", "groq"):
        model = Hosted("ok")
        model.name = f"{provider}:m"
        await Agent(model).run("Go.")


async def failing():
    def broken() -> None:
        """Fail."""
        raise ZeroDivisionError("private cause")

    step = [call("broken"), call("absent"), call("add", a="private"), call("endless")]
    model = ScriptedModel([step, ModelError("private refusal", "rate_limit")])
    with suppress(ModelError):
        await Agent(model, tools=[broken, add, endless], name="clerk", limits=Limits(tool_timeout=0.5)).run("Go.")


async def cancelled():
    with suppress(TimeoutError):
        await asyncio.wait_for(Agent(ScriptedModel([call("endless")]), tools=[endless], name="clerk").run("Go."), 0.3)


async def closed():
    for name, last in (("early", "text"), ("late", "done")):
        async with aclosing(Agent(ScriptedModel("One two three."), name=name).stream("Go.")) as events:
            async for event in events:
                if event.type == last:
                    break


async def captured():
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    await plain()


if __name__ == "__main__":
    logging.getLogger("ferrule").setLevel(logging.CRITICAL)
    os.environ["SOME_API_KEY"] = KEY
    os.environ.pop("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", None)
    provider, exporter, traces = TracerProvider(), InMemorySpanExporter(), {}
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    for run in (nested, plain, providers, failing, cancelled, closed, captured):
        asyncio.run(run())
        traces[run.__name__] = [json.loads(span.to_json()) for span in exporter.get_finished_spans()]
        exporter.clear()
    print(json.dumps(traces))
