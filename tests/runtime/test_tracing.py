"""Spans as the real SDK records them. A tracer provider is set once for good, so they are made in a child process."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.helpers import ROOT, calls, ferrule, says


@pytest.fixture(scope="module")
def traces():
    done = subprocess.run(
        [sys.executable, "-W", "error", "-m", "tests.runtime.traced_runs"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, done.stderr) == (0, "")  # the SDK logs a context that was left wrongly
    return json.loads(done.stdout)


def named(spans, name):
    return [span for span in spans if span["name"] == name]


def edges(spans):
    names = {span["context"]["span_id"]: span["name"] for span in spans}
    return {(names.get(span["parent_id"]), span["name"]) for span in spans}


def errors(spans):
    failed = [span for span in spans if span["status"]["status_code"] == "ERROR"]
    return {span["name"]: span["attributes"]["error.type"] for span in failed}


def test_spans_nest_through_threads_and_agents_and_never_reach_the_consumer(traces):
    assert edges(traces["nested"]) == {
        (None, "app"),
        ("app", "consumer"),
        ("app", "invoke_agent outer"),
        ("invoke_agent outer", "chat scripted"),
        ("invoke_agent outer", "execute_tool blocking"),
        ("invoke_agent outer", "execute_tool delegate"),
        ("invoke_agent outer", "execute_tool add"),
        ("execute_tool blocking", "in a thread"),
        ("execute_tool delegate", "execute_tool calculate"),
        ("execute_tool delegate", "invoke_agent inner"),
        ("invoke_agent inner", "chat gpt-x"),
        ("chat gpt-x", "http"),
    }
    assert not errors(traces["nested"])


def test_a_call_ends_with_its_work_and_not_when_its_result_is_reported(traces):
    (slow,), (quick,) = (named(traces["nested"], f"execute_tool {name}") for name in ("blocking", "add"))

    assert quick["end_time"] < slow["end_time"]


def test_spans_carry_usage_reasons_and_the_conversation(traces):
    spans = traces["plain"]
    first, second = (span["attributes"] for span in named(spans, "chat gpt-x"))
    (run,), (call,) = named(spans, "invoke_agent clerk"), named(spans, "execute_tool echo")

    assert (first["gen_ai.provider.name"], first["gen_ai.request.temperature"]) == ("openai", 0)
    assert [one["gen_ai.response.finish_reasons"] for one in (first, second)] == [["tool_call"], ["length"]]
    assert [one["gen_ai.usage.input_tokens"] for one in (first, second, run["attributes"])] == [10, 20, 30]
    assert second["gen_ai.usage.cache_read.input_tokens"] == 8
    assert second["gen_ai.usage.cache_creation.input_tokens"] == 4
    assert call["attributes"]["gen_ai.tool.call.id"] == "c1"
    assert len({span["attributes"]["gen_ai.conversation.id"] for span in spans if span["name"] != "http"}) == 1


def test_providers_have_their_names_of_the_conventions(traces):
    names = [span["attributes"]["gen_ai.provider.name"] for span in named(traces["providers"], "chat m")]

    assert names == ["gcp.gemini", "azure.ai.openai", "mistral_ai", "openai", "groq"]


@pytest.mark.parametrize("run", ["plain", "failing"])
def test_content_is_left_out_by_default(traces, run):
    assert "private" not in json.dumps(traces[run])


def test_content_is_recorded_on_request_without_keys(traces):
    spans = traces["captured"]
    chat, call = named(spans, "chat gpt-x")[1]["attributes"], named(spans, "execute_tool echo")[0]["attributes"]
    asked, called, answered = json.loads(chat["gen_ai.input.messages"])

    assert asked == {"role": "user", "parts": [{"type": "text", "content": "private prompt [hidden]"}]}
    assert (called["parts"][0]["name"], answered["parts"][0]["response"]) == ("echo", "private [hidden]")
    assert json.loads(chat["gen_ai.system_instructions"])[0]["content"] == "private instructions"
    assert json.loads(chat["gen_ai.output.messages"])[0]["parts"][0]["content"] == "private answer"
    assert json.loads(call["gen_ai.tool.call.arguments"]) == {"text": "private [hidden]"}
    assert call["gen_ai.tool.call.result"] == "private [hidden]"
    assert "sk-" not in json.dumps(spans)


def test_each_failure_has_its_type(traces):
    assert errors(traces["failing"]) == {
        "execute_tool broken": "ZeroDivisionError",
        "execute_tool absent": "not_run",
        "execute_tool add": "not_run",
        "execute_tool endless": "timeout",
        "chat scripted": "rate_limit",
        "invoke_agent clerk": "rate_limit",
    }


def test_a_cancelled_run_ends_all_its_spans(traces):
    assert errors(traces["cancelled"]) == {"execute_tool endless": "cancelled", "invoke_agent clerk": "cancelled"}


def test_a_stream_is_cancelled_if_closed_early_but_not_at_its_last_event(traces):
    assert errors(traces["closed"]) == {"chat scripted": "cancelled", "invoke_agent early": "cancelled"}
    assert named(traces["closed"], "invoke_agent late")


def test_nothing_is_imported_or_traced_without_a_provider():
    code = """
import sys
from ferrule import Agent
from ferrule.runtime import tracing
from ferrule.testing import ScriptedModel
with tracing.export_from_environment():
    Agent(ScriptedModel(["ok"] * 2)).run_sync("Go.")
assert not [name for name in sys.modules if name.startswith("opentelemetry")]
import opentelemetry.trace
Agent(ScriptedModel("ok")).run_sync("Go.")
assert "ferrule.runtime.tracing.spans" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


@pytest.fixture
def collector():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            receiver.batches += ExportTraceServiceRequest.FromString(body).resource_spans
            self.send_response(200 if self.path == "/v1/traces" else 401)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        receiver.batches, receiver.url = [], f"http://127.0.0.1:{receiver.server_port}"
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        yield receiver
        receiver.shutdown()


def run_command(server, folder, **env):
    server.replies = [calls("calculate", text="6 * 7"), says("42")]
    return ferrule("run", "Go.", "-m", "openai:m", "-t", "calculate", env=env, cwd=folder)


def test_the_command_sends_its_spans_before_it_exits(server, collector, tmp_path):
    done = run_command(server, tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)

    names = [span.name for batch in collector.batches for scope in batch.scope_spans for span in scope.spans]
    resource = {one.key: one.value.string_value for one in collector.batches[0].resource.attributes}
    assert (done.stdout, resource["service.name"]) == ("42\n", "ferrule")
    assert names[:3] == ["chat m", "execute_tool calculate", "chat m"] and names[3].startswith("invoke_agent")


def test_a_refusing_collector_costs_a_warning_that_shows_no_key(server, collector, tmp_path):
    variables = {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{collector.url}/x",
        "OTEL_EXPORTER_OTLP_HEADERS": "key: s3cret",
    }

    done = run_command(server, tmp_path, **variables)

    assert (done.returncode, done.stdout) == (0, "42\n")
    assert "did not take the traces" in done.stderr and "s3cret" not in done.stderr


def test_a_missing_extra_names_its_install_command(server, collector, tmp_path):
    (tmp_path / "opentelemetry.py").touch()  # hides the real packages

    done = run_command(server, tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, PYTHONPATH=str(tmp_path))

    assert done.stdout == "42\n" and "ferrule[tracing]" in done.stderr
