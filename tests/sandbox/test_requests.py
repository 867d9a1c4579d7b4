"""What one command can ask for: access, its own time-out, and the background."""

import pytest

from ferrule import Agent, Context, Limits, Session, ToolError
from ferrule.builtins import Surroundings
from ferrule.builtins.files import FileManager
from ferrule.events import Answer
from ferrule.testing import ScriptedModel, call
from tests.helpers import save, says

pytestmark = [pytest.mark.real_program, pytest.mark.usefixtures("bubblewrap")]


def background(command, **more):
    return call("shell", command=command, background=True, **more)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("ferrule.builtins.shell.START_SECONDS", 0)
    monkeypatch.setattr("ferrule.sandbox.background.CHECK_SECONDS", 0.05)


async def test_the_network_is_for_one_command_and_asks_each_time(bench, server, tmp_path):
    server.replies += [says("hello"), says("hello")]
    save(tmp_path / "a.txt", "private words")
    command = f"cat ../a.txt; python -c 'import urllib.request as r; print(r.urlopen(\"{server.root}\").status)'"
    online, box = call("shell", command=command, access="network", reason="to\nfetch"), bench()
    *allowed, after = await box.run(online, online, call("shell", command=command), answer=Answer.ALWAYS, allow=["*"])

    assert [result.text for result in allowed] == ["cat: ../a.txt: No such file or directory\n200"] * 2
    assert [question.preview for question in box.asked] == [f"# The model's reason: to fetch\n{command}"] * 2
    assert 'call again with access="network"' in after.text


async def test_leaving_the_sandbox_needs_a_reason_and_a_yes(bench, work, tmp_path):
    box, arguments = bench(), {"command": "touch ../ran", "access": "outside"}
    [bare] = await box.run(call("shell", command="touch ../ran; echo inside", access="outside"), answer=True)
    await box.run(call("shell", **arguments, reason="to try"), allow=["shell"])
    with pytest.raises(ToolError, match="needs approval"):
        await box.tools[0].call_tool("shell", {**arguments, "reason": "to try"}, Context(workspace=work))

    assert "inside" in bare.text
    assert not (tmp_path / "ran").exists()
    await box.run(call("shell", **arguments, reason="to try"), answer=True)
    assert (tmp_path / "ran").exists()
    assert ["outside the sandbox" in question.reason for question in box.asked] == [True, True]


async def test_a_command_sets_its_own_timeout(bench):
    calls = [
        call("shell", command=f"sleep {sleep}", timeout=limit) for sleep, limit in ((0.4, 30), (60, 0.1), (0, 1e5))
    ]
    longer, shorter, in_milliseconds = await bench().run(*calls, limits=Limits(tool_timeout=0.2))

    assert longer.ok
    assert "timed out after 0.1 s" in shorter.text
    assert "in seconds" in in_milliseconds.text


async def test_the_model_learns_that_tmp_does_not_last(bench, work):
    box = bench()

    assert "is gone when it ends" in (await box.shell("touch a; mv a /tmp/")).text
    assert "gone" not in (await box.shell(f"mkdir {work}/tmp; ls ./tmp")).text


async def test_a_job_is_read_piece_by_piece_until_it_ends(bench):
    results = await bench().run(
        background("echo one; touch ready; until test -e go; do sleep 0.01; done; echo two; exit 3"),
        call("shell", command="until test -e ready; do sleep 0.01; done"),
        call("shell_job", job=1, wait=0.1),
        call("shell", command="touch go"),
        call("shell_job", job=1, wait=30),
    )

    assert "one" in results[0].text + results[2].text
    assert results[2].text.endswith("Job 1 is running. Read or stop it with shell_job.")
    assert (results[4].ok, results[4].text) == (False, "two\nJob 1 has ended. Exit status 3.")


async def test_only_its_own_session_can_reach_read_and_stop_a_job(bench, running):
    box, mine = bench(), Session()
    connect = "echo > /dev/tcp/127.0.0.1/8123"
    _, reached = await box.run(
        background("python -m http.server 8123 --bind 127.0.0.1"),
        call("shell", command=f"until {connect}; do sleep 0.05; done 2> /dev/null", timeout=30),
        session=mine,
    )
    others = await box.run(call("shell", command=connect), call("shell_job", job=1, stop=True))

    assert reached.ok
    assert "Connection refused" in others[0].text
    assert "There is no job 1" in others[1].text
    assert "It was stopped" in (await box.run(call("shell_job", job=1, stop=True), session=mine))[-1].text
    assert running() == []


async def test_a_job_ends_at_its_timeout_or_with_the_toolset(bench, running):
    box = bench()
    *_, late = await box.run(
        background("sleep 60", timeout=0.1), background("sleep 60"), call("shell_job", job=1, wait=30)
    )
    assert "timed out after 0.1 s" in late.text

    await box.tools[0].aclose()
    assert running() == []


@pytest.mark.parametrize("name", [".env", ".git/config"])
async def test_a_job_is_stopped_when_its_sandbox_no_longer_covers_a_file(bench, work, commit, name):
    commit("a.txt")
    box, session = bench(), Session()
    await box.run(background("sleep 60"), session=session)
    save(work / "new", "# mine").replace(work / name)
    result = (await box.run(call("shell_job", job=1, wait=30), session=session))[-1]

    assert f"does not cover {work / name}" in result.text
    assert (work / name).read_text() == "# mine"


async def test_what_a_job_creates_to_be_run_is_set_aside_while_it_runs(bench):
    command = "mkdir a; touch a/.envrc .envrc; until test -e a/.envrc.blocked -a -e .envrc.blocked; do sleep 0.01; done"
    results = await bench().run(background(command), call("shell_job", job=1, wait=30))

    assert "has ended" in results[-1].text


async def test_an_approved_write_during_a_job_is_kept(bench, work):
    calls = [background("sleep 60"), call("write_file", path="a/.envrc", content="x")]
    model = ScriptedModel([*calls, call("shell_job", job=1, wait=30), "ok"])
    tools = [*bench().tools, FileManager(Surroundings())]
    run = await Agent(model, tools=tools, workspace=work, approve=lambda question: True).run("Go.")

    assert "Start it again" in run.tool_results[-1].text
    assert (work / "a/.envrc").read_text() == "x"
