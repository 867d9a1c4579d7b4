import asyncio
import json
import signal
import socket
from urllib.request import ProxyHandler, build_opener

import pytest

from ferrule import Agent, ToolError
from ferrule.builtins import Surroundings
from ferrule.builtins.prometheus import Prometheus
from ferrule.builtins.prometheus.promql import metrics_in, moment
from ferrule.testing import ScriptedModel, call
from tests.builtins.replay import answer, replaying, result
from tests.builtins.servers import program, serving
from tests.helpers import free_port

real = pytest.mark.real_program


def at(url, **settings):
    return Prometheus(Surroundings({"url": url} | settings))


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    """A real server that scrapes itself."""
    folder, place = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    job = {"job_name": "self", "scrape_interval": "1s", "static_configs": [{"targets": [place]}]}
    (folder / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
    options = ["--config.file=config.yml", "--storage.tsdb.path=data", f"--web.listen-address={place}"]

    def probe():
        with build_opener(ProxyHandler({})).open(f"http://{place}/api/v1/query?query=up+offset+1s") as reply:
            assert json.load(reply)["data"]["result"]

    with serving([program("prometheus"), *options], folder, probe, signal.SIGKILL):
        yield f"http://{place}"


@real
async def test_a_real_server_is_searched_and_queried(url):
    async def text(query, **more):
        return (await result(at(url, max_series=2), "prometheus_query", query=query, **more)).text

    found = (await result(at(url), "prometheus_metrics", search="resident memory")).text
    assert found.startswith("process_resident_memory_bytes (gauge): Resident") and "\n  job: self" in found
    assert "No metric was found" in (await result(at(url), "prometheus_metrics", search="zebra")).text
    assert await text("sum by (job) (up)") == '{job="self"} 1'
    assert await text("1 / 0") == "+Inf"
    assert (await text("up[5m]")).endswith("Z 1")
    hour = (await text("vector(7)", start="2025-01-31T11:00:00Z", end="2025-01-31T12:00:00Z")).split("\n")
    assert (len(hour), hour[1], hour[-1]) == (30, "  2025-01-31T11:01:40Z 7", "  2025-01-31T12:00:00Z 7")
    assert "(The first 2 of " in await text('{job="self"}')
    assert "found no series" in await text('sum by (job) (rate(up{job="other"}[5m] offset 1h))')
    assert await text("go_gorutines") == "There is no metric go_gorutines. Did you mean go_goroutines?"
    assert "found no series" in await text('ALERTS{alertstate="firing"}')
    assert await text("time()", time="1700000000") == "1700000000"
    assert "go_memstats" in (await result(at(url), "prometheus_metrics", search="mem")).text
    assert "parse error" in await text("sum(up")
    assert "no Prometheus API" in (await result(at(f"{url}/other"), "prometheus_query", query="up")).text

    drafts = ["PromQL: sum(go_gorutines)", "```promql\ncount(go_goroutines)\n```"]
    model = ScriptedModel([call("text2promql", query="How many goroutines?"), *drafts, "Done."])
    run = await Agent(model, tools=[at(url)], mode="read_only").run("Go.")
    assert run.tool_results[0].text == "Query:\ncount(go_goroutines)\n\nResult:\n{} 1"
    assert "go_goroutines (gauge)" in model.requests[1].instructions
    assert "There is no metric go_gorutines" in model.requests[2].messages[0].text


@real
async def test_a_question_in_chinese_is_grounded_too(url):
    model = ScriptedModel([call("text2promql", query="用了多少内存？"), "resident memory", "up", "Done."])

    run = await Agent(model, tools=[at(url)]).run("Go.")

    assert run.tool_results[0].ok and "labels:\nprocess_resident_memory_bytes" in model.requests[2].instructions


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (answer({"status": "error", "errorType": "timeout", "error": "query timed out"}, 503), "timed out. Change"),
        (answer({"status": "error", "errorType": "execution", "error": "many-to-many"}), "many-to-many"),
        (answer("<title>Log in</title>"), "no Prometheus API"),
        (answer("slow down", 429, retry_after="900"), "Do not try again for"),
        (answer("not ada:long-secret, nor YWRhOmxvbmctc2VjcmV0", 401), "not ada:[hidden], nor [hidden]"),
    ],
)
async def test_failures_are_told_without_the_password(reply, said):
    with replaying(reply) as server:
        failure = await result(at(server.root, username="ada", password="long-secret"), "prometheus_query", query="up")

    assert not failure.ok and said in failure.text
    assert [seen.headers["authorization"] for seen in server.seen] == ["Basic YWRhOmxvbmctc2VjcmV0"]


async def test_cancelling_drops_the_connection():
    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        toolset = at(f"http://127.0.0.1:{listener.getsockname()[1]}")
        task = asyncio.create_task(result(toolset, "prometheus_query", query="up"))
        async with asyncio.timeout(20):
            with (await loop.sock_accept(listener))[0] as peer:
                assert (await loop.sock_recv(peer, 4)) == b"POST"
                task.cancel()
                while await loop.sock_recv(peer, 4096):
                    pass
        with pytest.raises(asyncio.CancelledError):
            await task


def test_times_and_metric_names_are_read():
    times = ["now", "now - 1h30m", "2d ago", "1970-01-01T01:00:00+01:00", "1970-01-02", "1700000000"]
    query = 'sum by (job) (rate(a:b{c="d} e"}[5m:1m] offset 1h)) / on(x) group_left f > bool 1e3 or g # h'

    assert [moment(text, 0) for text in times] == [0, -5400, -172800, 0, 86400, 1700000000]
    assert metrics_in(query) == ["a:b", "f", "g"]
    assert [moment(text, 0) for text in ("1 Hour ago", "now()-30min", "now-1.5h")] == [-3600, -1800, -5400]


@pytest.mark.parametrize("text", ["now-1M", "1 month ago", "now-5ms", "now+1h"])
def test_a_month_is_not_taken_for_a_minute(text):
    with pytest.raises(ToolError, match="is no time"):
        moment(text, 0)
