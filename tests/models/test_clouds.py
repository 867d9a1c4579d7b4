"""Bedrock, Vertex AI and Azure, held against what the vendors' SDKs send to the same server."""

import base64
import json
import os
import struct
import sys
import zlib
from datetime import datetime
from pathlib import Path

import anthropic
import openai
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google import genai
from hypothesis import given
from hypothesis import strategies as st
from openai.providers import bedrock

from ferrule import Agent, ConfigError, ModelError, load_model
from ferrule.models.clouds.event_stream import EventStreamFramer
from ferrule.support.redaction import redact
from tests.helpers import Reply, add, ferrule, refuses, save, says
from tests.models import test_anthropic as claude
from tests.models import test_gemini as gemini
from tests.models import test_responses as responses

SONNET = "us.anthropic.claude-sonnet-4-6"
PROFILE = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2"
SECRET, TOKEN = "wJalr7UtnFEMI9K7MDENGbPxRfiCYz3", "Zq81vLx7Tn40pWm2"
HI = {"max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}], "stream": True}

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture(autouse=True)
def only_loopback(server, monkeypatch):
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, server.root)


def configure(text):
    save(Path(os.environ["FERRULE_HOME"], "config.yaml"), f"providers: {{{text}}}")


def frame(payload, **headers):
    pairs = [(f":{name.replace('_', '-')}".encode(), value.encode()) for name, value in headers.items()]
    head = b"".join(b"%c%b\x07%b%b" % (len(name), name, len(value).to_bytes(2), value) for name, value in pairs)
    body = json.dumps(payload).encode()
    data = struct.pack(">II", 16 + len(head) + len(body), len(head))
    data += zlib.crc32(data).to_bytes(4) + head + body
    return data + zlib.crc32(data).to_bytes(4)


def framed(*blocks, **more):
    events = [piece.partition(b"data: ")[2].strip() for piece in claude.answers(*blocks, **more).pieces]
    chunks = [{"bytes": base64.b64encode(event).decode(), "p": "abc"} for event in events]
    return Reply([frame(chunk, event_type="chunk", message_type="event") for chunk in chunks])


def sent(server, index, *headers):
    request = server.requests[index]
    return request["path"], *(request["headers"][name] for name in ("authorization", "x-api-key", *headers))


@pytest.fixture
def aws(server, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    for name in ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL_BEDROCK_MANTLE"):
        monkeypatch.setenv(name, server.root)


@pytest.fixture
def bearer(aws, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", TOKEN)


def save_profile(key_id):
    keys = f"aws_access_key_id={key_id}\naws_secret_access_key={SECRET}\naws_session_token={TOKEN}"
    save(Path.home() / ".aws/credentials", f"[default]\n{keys}")


@pytest.mark.parametrize("name", [SONNET, "anthropic.claude-haiku-4-5-20251001-v1:0", PROFILE])
async def test_claude_on_bedrock_is_asked_as_the_sdk_asks(server, bearer, name):
    server.fallback = lambda _: framed(claude.text("Hello"))
    with anthropic.AnthropicBedrock(base_url=server.root) as client:
        events = list(client.messages.create(model=name, **HI))

    run = await Agent(f"bedrock:{name}").run("Hi")

    assert run.text == "".join(one.delta.text for one in events if one.type == "content_block_delta") == "Hello"
    assert sent(server, 1) == sent(server, 0)
    assert server.bodies[1].keys() == server.bodies[0].keys()


async def test_a_call_lands_on_bedrock_and_only_the_last_block_is_marked_for_the_cache(server, bearer):
    server.replies += [framed(claude.use("t1", a=2, b=3), stop="tool_use"), framed(claude.text("5"))]
    await Agent(f"bedrock:{SONNET}", tools=[add]).run("Add")
    *earlier, last = server.bodies[1]["messages"]
    assert "cache_control" not in str(earlier)
    assert (last["content"][0]["tool_use_id"], last["content"][0]["cache_control"]) == ("t1", {"type": "ephemeral"})


@pytest.mark.parametrize(
    ("name", "reply", "ask"),
    [
        (
            "bedrock:openai.gpt-oss-120b-1:0",
            says("Hello"),
            lambda root: (
                openai.OpenAI(provider=bedrock(endpoint="runtime", base_url=f"{root}/openai/v1")).chat.completions
            ),
        ),
        (
            "bedrock-mantle:openai.gpt-5.4",
            responses.answers(responses.message("Hello")),
            lambda root: openai.OpenAI(provider=bedrock(base_url=f"{root}/openai/v1")).responses,
        ),
        (
            "bedrock-mantle:anthropic.claude-opus-4-7",
            claude.answers(claude.text("Hello")),
            lambda root: anthropic.AnthropicBedrockMantle(base_url=f"{root}/anthropic").messages,
        ),
    ],
)
async def test_bedrocks_other_apis_are_asked_as_the_sdks_ask(server, bearer, name, reply, ask):
    server.fallback = lambda _: reply
    resource = ask(server.root)
    with resource._client:
        list(resource.create(model="m", **({"input": "Hi", "stream": True} if "gpt-5" in name else HI)))
    assert (await Agent(name).run("Hi")).text == "Hello"
    assert sent(server, 1) == sent(server, 0)
    assert server.bodies[1]["model"] == name.partition(":")[2]


@pytest.mark.parametrize(("provider", "name"), [("bedrock", PROFILE), ("bedrock-mantle", "anthropic.claude-opus-4-7")])
async def test_the_signature_is_the_sdks_for_the_bytes_that_arrived(server, aws, monkeypatch, provider, name):
    from anthropic._cloud_clients.aws._auth import get_auth_headers

    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2026, 1, 2))
    save_profile("AKIDONE")
    server.replies.append(claude.answers(claude.text("Hello")))
    await Agent(f"{provider}:{name}").run("你好")

    (request,) = server.requests
    keys = {"aws_access_key": "AKIDONE", "aws_secret_key": SECRET, "aws_session_token": TOKEN, "profile": None}
    where = {"url": server.root + request["path"], "region": "us-east-1", "service_name": provider}
    expected = get_auth_headers(method="POST", headers={}, data=server.raw_bodies[0], **keys, **where)
    assert {name: request["headers"][name] for name in expected} == expected
    assert redact(f"{SECRET} {TOKEN}") == "[hidden] [hidden]"


async def test_expired_aws_credentials_are_read_again(server, aws):
    save_profile("AKIDONE")
    server.fallback = lambda _: framed(claude.text("Hello"))
    agent = Agent(f"bedrock:{SONNET}")
    await agent.run("Hi")
    save_profile("AKIDTWO")
    server.replies.append(refuses(403, "The security token is expired", x_amzn_errortype="ExpiredTokenException"))
    assert (await agent.run("Hi")).text == "Hello"
    assert "Credential=AKIDTWO/" in sent(server, 2)[1]


@pytest.mark.parametrize(
    ("ending", "is_retried"),
    [
        (frame({"message": "Slow down"}, exception_type="throttlingException", message_type="exception"), True),
        (frame({"message": "Bad field"}, exception_type="validationException", message_type="exception"), False),
        (frame({}, event_type="chunk")[:-3], True),
        (frame({}, event_type="chunk")[:-1] + b"!", True),
    ],
)
async def test_a_bedrock_stream_that_fails_is_no_answer(server, bearer, ending, is_retried):
    server.replies += [Reply([*framed(claude.text("Half")).pieces[:3], ending]), framed(claude.text("Whole"))]
    if is_retried:
        assert (await Agent(f"bedrock:{SONNET}").run("Hi")).text == "Whole"
    else:
        with pytest.raises(ModelError, match="Bad field"):
            await Agent(f"bedrock:{SONNET}").run("Hi")


@given(st.text(min_size=1), st.integers(1, 300))
def test_frames_may_be_cut_anywhere(words, size):
    data, framer = b"".join(framed(claude.text(words)).pieces), EventStreamFramer()
    chunks = [chunk for start in range(0, len(data), size) for chunk in framer.feed(data[start : start + size])]
    assert "".join(chunk.get("delta", {}).get("text", "") for chunk in chunks) == words


@pytest.fixture(scope="module")
def private_key():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()


@pytest.fixture
def google(server, private_key, tmp_path, monkeypatch):
    account = {"type": "service_account", "project_id": "p-1", "client_email": "a@example.com"}
    account |= {"private_key": private_key, "token_uri": f"{server.root}/token"}
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "billed")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(save(tmp_path / "account.json", json.dumps(account))))
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", server.root)

    def answer(path):
        if path == "/token":
            token = {"access_token": f"{TOKEN}-{len(server.requests)}", "expires_in": 3600}
            return Reply([json.dumps(token).encode()])
        return claude.answers(claude.text("Hello")) if "claude" in path else gemini.answers({"text": "Hello"})

    server.fallback = answer


async def test_claude_on_vertex_is_asked_as_the_sdk_asks(server, google, monkeypatch):
    monkeypatch.setenv("CLOUD_ML_REGION", "us-east5")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "p-2")
    name = "claude-haiku-4-5@20251001"
    with anthropic.AnthropicVertex(base_url=server.url, access_token=TOKEN) as client:
        list(client.messages.create(model=name, **HI))
    assert (await Agent(load_model(f"vertex:{name}", api_key=TOKEN)).run("Hi")).text == "Hello"
    assert sent(server, 1) == sent(server, 0)
    assert server.bodies[1].keys() == server.bodies[0].keys()


@pytest.mark.parametrize("name", ["gemini-3.6-flash", "google/gemini-3.6-flash", "projects/p/locations/us/endpoints/7"])
async def test_gemini_on_vertex_is_asked_as_the_sdk_asks(server, google, name):
    from google.oauth2.credentials import Credentials

    login = Credentials(f"{TOKEN}-2", quota_project_id="billed")
    where = {"project": "p-1", "location": "global", "http_options": {"base_url": server.root}}
    with genai.Client(vertexai=True, credentials=login, **where) as client:
        list(client.models.generate_content_stream(model=name, contents="Hi"))
    assert (await Agent(f"vertex:{name}").run("Hi")).text == "Hello"
    assert sent(server, 2, "x-goog-user-project") == sent(server, 0, "x-goog-user-project")
    assert server.bodies[2]["contents"] == server.bodies[0]["contents"]


async def test_googles_token_is_kept_until_it_is_refused(server, google):
    agent = Agent("vertex:gemini-3.6-flash")
    await agent.run("Hi")
    server.replies.append(refuses(401, "Expired"))
    await agent.run("Hi")
    used = [request["headers"]["authorization"] for request in server.requests]
    assert used == [None, f"Bearer {TOKEN}-1", f"Bearer {TOKEN}-1", None, f"Bearer {TOKEN}-4"]
    assert redact(f"{TOKEN}-4") == "[hidden]"


@pytest.mark.parametrize(
    ("name", "region", "host"),
    [
        (f"bedrock:{SONNET}", "eu-west-1", "bedrock-runtime.eu-west-1.amazonaws.com"),
        ("Bedrock-Mantle:m", "us-east-2", "bedrock-mantle.us-east-2.api.aws"),
        ("vertex:m", "global", "aiplatform.googleapis.com"),
        ("vertex-ai:m", "eu", "aiplatform.eu.rep.googleapis.com"),
        ("vertex:claude-sonnet-4-6", "us-east5", "us-east5-aiplatform.googleapis.com"),
    ],
)
def test_the_region_gives_the_host(name, region, host):
    configure(f"{name.partition(':')[0]}: {{region: {region}}}")
    assert load_model(name, api_key="k").wire.target.url == f"https://{host}"


@pytest.mark.parametrize(
    "name",
    [
        *(f"bedrock:{SONNET}", "bedrock:openai.gpt-oss-120b-1:0", "vertex:claude-sonnet-4-6"),
        *("vertex:gemini-3.6-flash", "xai:grok-4", "cerebras:gpt-oss-120b", "minimax:MiniMax-M2.7"),
        *("together:openai/gpt-oss-120b", "fireworks:accounts/fireworks/models/gpt-oss-120b"),
    ],
)
def test_prices_are_known(name, monkeypatch):
    from ferrule.messages import Usage

    monkeypatch.setenv("AWS_REGION", "us-east-1")
    assert load_model(name).cost_of(Usage(1000, 1000)) > 0


@pytest.mark.parametrize(
    ("name", "variables", "missing", "remedy"),
    [
        ("bedrock:m", {}, None, "needs a region. Set AWS_REGION"),
        ("bedrock:m", {"AWS_REGION": "example.com/"}, None, "not an AWS region"),
        ("bedrock:m", {"AWS_REGION": "us-east-1"}, None, "no AWS credentials. Set AWS_BEARER_TOKEN_BEDROCK"),
        ("bedrock:m", {"AWS_PROFILE": "gone"}, None, "gone.*Check the profile"),
        ("bedrock:m", {"AWS_REGION": "us-east-1"}, "botocore.session", r"ferrule\[bedrock\]"),
        ("vertex:m", {}, None, "gcloud auth application-default login"),
        ("vertex:m", {"GOOGLE_CLOUD_LOCATION": "example.com/"}, None, "not a location"),
        ("vertex:m", {}, "google.auth", r"ferrule\[vertex\]"),
    ],
)
async def test_what_is_missing_is_named(server, monkeypatch, name, variables, missing, remedy):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    if missing:
        monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ConfigError, match=remedy):
        await load_model(name).check()
    assert not server.requests


async def test_cloud_credentials_go_to_no_other_server(server, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", TOKEN)
    save_profile("AKIDONE")
    server.replies.append(says("Hello"))
    await Agent(load_model("bedrock:m", base_url=server.root)).run("Hi")
    assert sent(server, 0) == ("/openai/v1/chat/completions", None, None)


def test_cloud_credentials_are_listed_and_choose_no_default(google, bearer):
    done = ferrule("models")
    assert "has its key, from AWS_BEARER_TOKEN_BEDROCK" in done.stdout
    assert "vertex:MODEL  [built-in]  uses your Google Cloud credentials" in done.stdout
    assert "Default: local:" in done.stderr


@pytest.mark.parametrize(
    ("variable", "key", "headers"),
    [
        ("AZURE_OPENAI_API_KEY", None, (None, TOKEN)),
        ("AZURE_OPENAI_AD_TOKEN", None, (f"Bearer {TOKEN}", None)),
        ("UNRELATED", lambda: TOKEN, (f"Bearer {TOKEN}", None)),
    ],
)
async def test_azure_takes_an_entra_token(server, monkeypatch, variable, key, headers):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.root)
    monkeypatch.setenv(variable, TOKEN)
    server.replies.append(responses.answers(responses.message("Hello")))
    await Agent(load_model("azure:m", api_key=key)).run("Hi")
    assert sent(server, 0, "api-key") == ("/openai/v1/responses", headers[0], None, headers[1])
