"""A key that comes from a command or a function."""

import asyncio
import base64
import json
import os
import shlex
import sys
import time
from pathlib import Path

import pytest

from ferrule import Agent, ConfigError, ModelError, load_model
from ferrule.models import logins
from ferrule.sources.scripts.variables import for_tool
from tests.helpers import ferrule, refuses, save, says

KEY = "Zq81vLx7Tn40pWm2"
COUNTING = f"log = open('runs', 'a'); log.write('x'); print('{KEY}', log.tell(), sep='-')"


@pytest.fixture
def command(server):
    """Sets a Python program as the key_command of `acme`. It runs in the folder that is returned."""
    server.fallback = lambda _: says("Hello")
    home = Path(os.environ["FERRULE_HOME"])

    def configure(program, form=list, folder=home):
        entry = {"base_url": server.url, "key_command": form([sys.executable, "-Sc", program])}
        save(folder / "config.yaml", json.dumps({"providers": {"acme": entry}}))
        return folder

    return configure


def keys(server):
    return [request["headers"]["authorization"].removeprefix(f"Bearer {KEY}-") for request in server.requests]


@pytest.mark.parametrize("form", [list, shlex.join])
async def test_many_runs_share_one_key_and_one_renewal(server, command, form):
    folder = command(COUNTING, form)
    await asyncio.gather(*(Agent("acme:m").run("Hi") for _ in range(4)))
    server.replies += [refuses(401, "Expired")] * 4
    await asyncio.gather(*(Agent("acme:m").run("Hi") for _ in range(4)))
    assert keys(server) == ["1"] * 8 + ["2"] * 4
    assert (folder / "runs").read_text() == "xx"


@pytest.mark.parametrize(("seconds", "runs"), [(3600, "x"), (0, "xx")])
async def test_a_token_is_kept_until_the_time_that_it_states(command, monkeypatch, seconds, runs):
    monkeypatch.setattr(logins, "LIFETIME", 3600 - seconds)
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + seconds}).encode()).decode().rstrip("=")
    folder = command(f"open('runs', 'a').write('x'); print('eyJh.{claims}.c2ln')")
    for _ in range(2):
        await Agent("acme:m").run("Hi")
    assert (folder / "runs").read_text() == runs


async def test_a_key_that_stays_refused_ends_the_run_and_is_not_quoted(server, command):
    command(COUNTING)
    server.fallback = lambda _: refuses(401, f"Neither {KEY}-1 nor {KEY}-2")
    with pytest.raises(ModelError, match=r"Neither \[hidden\] nor \[hidden\]. Check providers.acme.key_command"):
        await Agent("acme:m").run("Hi")
    assert keys(server) == ["1", "2"]


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (f"import sys; print('{KEY}'); sys.exit('{KEY}')", "ended with status 1"),
        ("pass", "gave no key"),
        (f"print('Token: {KEY}')", "gave more than a key"),
        (f"print('\"{KEY}\"')", "gave more than a key"),
        (f"import time; print('{KEY}', flush=True); time.sleep(60)", "gave no key within 1 s"),
    ],
)
async def test_a_failing_command_is_explained_without_its_words(server, command, monkeypatch, program, cause):
    monkeypatch.setattr(logins, "PATIENCE", 1 if "within" in cause else 30)
    folder = command(f"print(end='x', file=open('runs', 'a'), flush=True); {program}")
    errors = await asyncio.gather(*(Agent("acme:m").run("Hi") for _ in range(3)), return_exceptions=True)
    assert all(type(error) is ConfigError and cause in str(error) and KEY not in str(error) for error in errors)
    assert ((folder / "runs").read_text(), server.requests) == ("x", [])


async def test_cancelling_the_run_that_fetches_does_not_fail_the_others():
    async def fetch(was_refused):
        await asyncio.sleep(0.01)
        return logins.Credential(KEY), 60

    login = logins.CachedLogin("It", fetch)
    first, second, third = (asyncio.create_task(login(None)) for _ in range(3))
    await asyncio.sleep(0)
    first.cancel()
    second.cancel()
    assert (await third).key == KEY


async def test_the_command_gets_no_providers_key_and_may_print_as_windows_does(server, command, monkeypatch):
    monkeypatch.setenv("XAI_API_KEY", "leaked")
    command(f"import os; os.write(1, ('\\ufeff{KEY}-' + os.getenv('XAI_API_KEY', 'none') + '\\r\\n').encode())")
    await Agent("acme:m").run("Hi")
    assert keys(server) == ["none"]


def test_an_untrusted_projects_command_is_not_run(command, workspace):
    command(COUNTING, folder=workspace / ".ferrule")
    assert ferrule("run", "Hi", "-m", "acme:m").returncode
    assert not [*workspace.rglob("runs")]


async def test_the_commands_key_goes_to_no_other_server(server, command):
    folder = command(COUNTING)
    await Agent(load_model("acme:m", base_url=server.url.replace("127.0.0.1", "localhost"))).run("Hi")
    assert "authorization" not in server.requests[0]["headers"]
    assert not (folder / "runs").exists()


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_function_is_asked_for_each_request(server, is_async):
    given = (f"{KEY}-{number}" for number in range(9))

    async def later():
        return next(given)

    server.replies += [says("Hello"), refuses(401, "Expired"), says("Hello")]
    agent = Agent(load_model("openai:m", api_key=later if is_async else given.__next__))
    for _ in range(2):
        await agent.run("Hi")
    assert keys(server) == ["0", "1", "2"]


async def test_a_functions_exception_is_not_quoted(server):
    with pytest.raises(ConfigError, match="raised KeyError") as caught:
        await Agent(load_model("openai:m", api_key=lambda: {}[KEY])).run("Hi")
    assert KEY not in f"{caught.value} {caught.value.__context__}"


async def test_neither_the_commands_key_nor_a_clouds_reaches_a_tools_process(command, monkeypatch, tmp_path):
    command(COUNTING)
    await Agent("acme:m").run("Hi")
    wanted = {"COPY": f"{KEY}-1", "AWS_BEARER_TOKEN_BEDROCK": "a", "AZURE_OPENAI_AD_TOKEN": "b", "COLOUR": "red"}
    for name, value in wanted.items():
        monkeypatch.setenv(name, value)
    assert wanted.keys() & for_tool([save(tmp_path / "tool.py", " ".join(wanted))]).keys() == {"COLOUR"}
