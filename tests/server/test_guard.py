import asyncio
import re

import pytest

import ferrule.server.listening as listening
from ferrule import Agent
from ferrule.server.guard import MAX_BODY_BYTES
from ferrule.testing import ScriptedModel
from tests.server.support import GATEWAY_KEY


@pytest.fixture
async def served(serve):
    return await serve(Agent(ScriptedModel([])), hosts=["Agents.test"], origins=["https://App.test/"])


async def test_every_route_but_health_wants_the_token(served):
    routes = served.server.config.app.routes
    paths = {re.sub("{.*?}", "x", route.path) for route in routes} - {"/health"} | {"/nowhere", "/health/x"}
    token = served.token

    assert {"/api/runs", "/mcp", "/openapi.json"} < paths
    for path in paths:
        for method in ("GET", "POST", "DELETE", "OPTIONS"):
            reply = await served.client.request(method, path, params={"token": token}, headers={"authorization": ""})
            assert reply.status_code == 401, (method, path)
    for given in (token, f"Basic {token}", f"Bearer {token[:-1]}", f"Bearer {token}x", "Bearer", b"Bearer \xff"):
        assert (await served.client.get("/api/agents", headers={"authorization": given})).status_code == 401
    assert (await served.client.get("/api/agents", headers={"authorization": f"bearer {token}"})).status_code == 200
    assert (await served.client.get("/health", headers={"authorization": ""})).status_code == 200


async def test_the_gateway_key_opens_no_route_outside_the_gateway(served):
    paths = {re.sub("{.*?}", "x", route.path) for route in served.server.config.app.routes}
    headers = {"authorization": f"Bearer {GATEWAY_KEY}"}

    for path in {one for one in paths if not one.startswith("/v1/")} - {"/", "/health"} | {"/v1x", "/api/v1/"}:
        for method in ("GET", "POST", "DELETE"):
            reply = await served.client.request(method, path, headers=headers)
            assert (reply.status_code, "FERRULE_TOKEN" in reply.text) == (403, True), (method, path)
    assert (await served.client.get("/", headers=headers)).status_code == 401
    assert (await served.client.get("/v1/%2e%2e/api/agents", headers=headers)).status_code == 404


@pytest.mark.parametrize("gateway_key", [GATEWAY_KEY, ""])
async def test_a_request_without_a_key_is_told_which_it_needs(serve, gateway_key):
    served = await serve(Agent(ScriptedModel([])), gateway_key=gateway_key)

    for given in ("", "Bearer", f"Bearer {GATEWAY_KEY}x"):
        for path, is_gateway in (("/v1/models", True), ("/api/agents", False)):
            reply = await served.client.get(path, headers={"authorization": given})
            assert (reply.status_code, "FERRULE_GATEWAY_KEY" in reply.text) == (401, is_gateway)


async def test_a_key_may_come_in_either_header(served):
    async def status(path, key, bearer=""):
        return (await served.client.get(path, headers={"x-api-key": key, "authorization": bearer})).status_code

    assert await status("/v1/models", GATEWAY_KEY) == await status("/v1/models", GATEWAY_KEY, "Bearer other") == 200
    assert await status("/v1/models", "other", f"Bearer {GATEWAY_KEY}") == 200
    assert await status("/v1/models", f"{GATEWAY_KEY}x") == await status("/v1/models", "") == 401
    assert (await status("/api/agents", GATEWAY_KEY), await status("/api/agents", served.token)) == (403, 200)


@pytest.mark.parametrize(
    ("path", "headers", "kind"),
    [
        ("/v1/messages", {"authorization": ""}, "authentication_error"),
        ("/v1/messages/count_tokens", {"host": "other.test"}, "permission_error"),
        ("/v1/messages/batches", {}, "not_found_error"),
    ],
)
async def test_anthropics_clients_are_refused_in_their_own_shape(served, path, headers, kind):
    refusal = (await served.client.post(path, headers=headers)).json()

    assert (refusal["type"], refusal["error"]["type"]) == ("error", kind)


async def test_only_known_hosts_and_origins_pass(served):
    async def status(**headers):
        return (await served.client.get("/api/agents", headers=headers)).status_code

    for host in ("localhost", "LOCALHOST.:1", "[::1]:8700", "192.0.2.7:80", "agents.test:443"):
        assert await status(host=host) == 200
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "localhost@other.test", "x.agents.test"):
        assert await status(host=host) == 403
    for origin in (served.url, "https://app.test"):
        assert await status(origin=origin) == 200
    for origin in ("null", "http://127.0.0.1:1", "http://app.test", "https://app.test.other.test"):
        assert await status(origin=origin) == 403


async def test_cors_opens_only_to_named_origins(served):
    asking = {"authorization": "", "access-control-request-headers": "authorization"}

    allowed = await served.client.options("/api/runs", headers=asking | {"origin": "https://app.test"})
    refused = await served.client.options("/api/runs", headers=asking | {"origin": "https://other.test"})

    assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (204, "https://app.test")
    assert (refused.status_code, refused.headers.get("access-control-allow-origin")) == (403, None)


async def test_replies_and_refusals_have_strict_headers(served):
    for path in ("/api/agents", "/nowhere", "/api/runs"):
        for headers in ({}, {"authorization": ""}):
            sent = (await served.client.get(path, headers=headers)).headers
            assert (sent["x-content-type-options"], sent["cache-control"]) == ("nosniff", "no-store")
            assert "default-src 'none'" in sent["content-security-policy"]


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize(("size", "status"), [(MAX_BODY_BYTES, 200), (MAX_BODY_BYTES + 1, 413)])
async def test_a_body_has_a_limit(served, is_chunked, size, status):
    body = b"{}".ljust(size)

    async def chunks():
        for start in range(0, size, 2**20):
            yield body[start : start + 2**20]

    reply = await served.client.post("/api/tools/none/call", content=chunks() if is_chunked else body)

    assert reply.status_code == status


async def test_a_request_that_the_stop_cuts_off_is_told_so(serve, monkeypatch, caplog):
    monkeypatch.setattr(listening, "_LAST_WORDS_SECONDS", 0.01)

    async def stop() -> str:
        """Stop the server, and never end."""
        served.server.stop()
        await asyncio.Event().wait()

    served = await serve(Agent(ScriptedModel([]), tools=[stop]))
    reply = await served.client.post("/api/tools/stop/call", json={})

    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "interrupted")
    assert not any(record.exc_info for record in caplog.records)


@pytest.mark.parametrize("path", ["/chat/completions", "/v1/v1/messages"])
async def test_a_wrong_base_url_is_named_with_either_key(served, path):
    for key, status in ((GATEWAY_KEY, 404), (served.token, 404), ("wrong", 401)):
        reply = await served.client.post(path, json={}, headers={"authorization": f"Bearer {key}"})
        assert (reply.status_code, "base URL must" in reply.text) == (status, status == 404)


async def test_a_wrong_field_is_answered_with_the_right_ones(served):
    reply = await served.client.post("/api/runs", json={"message": "Hello."})

    assert reply.status_code == 400 and "Its fields are prompt, session, " in reply.text
