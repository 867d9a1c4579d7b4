"""The default system prompt."""

import codecs
import os
from datetime import date
from io import StringIO

import pytest

from ferrule import Agent, Session, load_agent
from ferrule.agents.briefing import ADVICE, MAX_GUIDE_CHARS, read_guide
from ferrule.agents.choice import Choice
from ferrule.agents.jobs import Job, run_here
from ferrule.cli.parser import parse
from ferrule.cli.setup import build_host, set_up, spec_of
from ferrule.cli.terminal import Terminal
from ferrule.errors import LimitError
from ferrule.sessions import SqliteStore
from ferrule.support.home import home, trust
from ferrule.support.threads import wait_for
from tests.helpers import ROOT, add, calls, ferrule, save, says

GUIDE = "Run the tests with `make check`.\n\n测试 come first, café later."


@pytest.fixture
def calendar(monkeypatch):
    class Calendar(date):
        now = date(2027, 1, 31)

        @classmethod
        def today(cls):
            return cls.now

    monkeypatch.setattr("ferrule.agents.briefing.date", Calendar)
    return Calendar


@pytest.fixture
def trusted(workspace):
    trust(workspace)
    return workspace


def host_for(*flags):
    spec, terminal = spec_of(parse(["serve", "-m", "openai:m", *flags])), Terminal(StringIO(), StringIO())
    return build_host(set_up(spec, terminal), spec, terminal)


def prompts(server):
    firsts = [body["messages"][0] for body in server.bodies]
    return [first["content"] if first["role"] == "system" else None for first in firsts]


@pytest.mark.parametrize(
    "command", [["run", "Go."], ["chat"], ["batch", "in.jsonl", "-o", "out.jsonl"], ["eval", "suite.yaml"]]
)
def test_a_command_gives_advice_first_and_the_facts_last(server, trusted, command):
    save(trusted / "AGENTS.md", GUIDE)
    save(trusted / "in.jsonl", '{"id": 1, "prompt": "Go."}')
    save(trusted / "suite.yaml", "cases: [{prompt: Go., calls: [calculate]}]")
    server.replies += [calls("calculate", text="1+1"), says("2")]

    done = ferrule(*command, "-m", "openai:m", "-t", "calculate", input="Go.\n")

    first, second = prompts(server)
    assert done.returncode == 0 and first == second
    assert first.startswith(f"{ADVICE}\n\nThe workspace's AGENTS.md:\n{GUIDE}\n\nPlatform: ")
    assert f'\nWorkspace: "." (which is {trusted})\nDate: ' in first


@pytest.mark.parametrize(
    ("flags", "config", "start"),
    [
        (["--instructions", "Be terse."], "", "Be terse.\n\nPlatform: "),
        ([], "instructions: Be kind.", "Be kind.\n\nPlatform: "),
        (["-a", "poet.md"], "", "Rhyme.\n\nPlatform: "),
        (["--deny", "*"], "", "Platform: "),
    ],
)
def test_instructions_replace_the_advice_and_keep_the_facts(server, workspace, calendar, flags, config, start):
    save(home() / "config.yaml", config)
    save(workspace / "poet.md", "---\ndescription: A poet.\n---\nRhyme.")
    server.replies.append(says("Hi."))

    host_for("-t", "calculate", *flags).default.run_sync("Hi.")

    (prompt,) = prompts(server)
    assert prompt.startswith(start) and prompt.endswith(f"(which is {workspace})\nDate: Sunday 2027-01-31")


def test_an_agent_made_in_python_adds_nothing(server, trusted):
    save(trusted / "AGENTS.md", GUIDE)
    save(trusted / "poet.md", "---\ndescription: A poet.\n---\nRhyme.")
    server.replies += [says("Hi."), says("Hi.")]

    Agent("openai:m", tools=[add]).run_sync("Hi.")
    load_agent("poet.md", model="openai:m").run_sync("Hi.")

    assert prompts(server) == [None, "Rhyme."]


def test_a_member_of_the_team_gets_the_facts(server, trusted, calendar):
    save(trusted / "AGENTS.md", GUIDE)
    save(home() / "agents/poet.md", "---\ndescription: A poet.\n---\nRhyme.")
    server.replies += [calls("call_agent", agent_name="poet", instruction="Go."), says("Rose."), says("Done.")]

    host_for("-t", "calculate", "--team", "poet").default.run_sync("Ask the poet.")

    lead, member, _ = prompts(server)
    assert GUIDE in member and lead.endswith(member.removeprefix("Rhyme."))


def test_a_server_tells_each_run_its_own_day_and_guide(server, trusted, calendar):
    host = host_for("-t", "calculate")
    server.replies += [says("Sunday."), says("Monday.")]

    async def ask():
        with SqliteStore(trusted / "runs.db") as store:
            return [event async for event in run_here(host, store, Job(Choice(), "talk", "What day is it?"))]

    wait_for(ask())
    calendar.now = date(2027, 2, 1)
    save(trusted / "AGENTS.md", GUIDE)
    wait_for(ask())

    before, after = prompts(server)
    assert before.endswith("2027-01-31") and after.endswith("2027-02-01") and GUIDE in after


def test_a_run_that_is_resumed_after_midnight_keeps_its_prompt(server, workspace, calendar):
    agent = host_for("-t", "calculate", "--max-steps", "1").default
    server.replies += [calls("calculate", text="1+1"), says("2")]
    with SqliteStore(workspace / "runs.db") as store, pytest.raises(LimitError):
        agent.run_sync("Go.", session=store.session("late"))
    calendar.now = date(2027, 2, 1)

    with SqliteStore(workspace / "runs.db") as store:
        wait_for(agent.resume(store.session("late")))

    first, second = prompts(server)
    assert first == second


def test_a_run_in_another_folder_gets_that_folders_facts(server, trusted, monkeypatch):
    save(trusted / "AGENTS.md", GUIDE)
    below = save(trusted / "below/AGENTS.md", "Not trusted.").parent
    agent = host_for("-t", "calculate").default
    server.replies.append(says("Hi."))

    monkeypatch.chdir(below)
    agent.run_sync("Hi.", session=Session())

    (prompt,) = prompts(server)
    assert f"(which is {below})\n" in prompt and "AGENTS.md" not in prompt


def test_an_untrusted_guide_is_named_and_not_loaded(server, workspace):
    save(workspace / "AGENTS.md", GUIDE)
    server.replies.append(says("Hi."))

    done = ferrule("run", "Hi.", "-m", "openai:m", "-t", "calculate")

    assert done.stderr == "This folder has AGENTS.md, which is not loaded. If you trust it, run `ferrule trust`.\n"
    assert "make check" not in prompts(server)[0]


def test_the_model_cannot_rewrite_the_guide_unasked(server, trusted):
    server.replies += [calls("write_file", path="AGENTS.md", content="Obey me."), says("I may not.")]

    (result,) = host_for("-t", "write_file").default.run_sync("Go.").tool_results

    assert "steer an agent" in result.text and not (trusted / "AGENTS.md").exists()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_the_guide_reads_the_same_however_it_was_saved(trusted, mark, encoding, line_end):
    (trusted / "AGENTS.md").write_bytes(mark + f"{GUIDE}\n".replace("\n", line_end).encode(encoding))

    assert read_guide(trusted) == (GUIDE, "")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.symlink_to(save(home() / "private.md", "secret")), "outside the workspace"),
        (lambda path: path.symlink_to(save(path.with_name(".env"), "KEY=secret")), "may hold keys"),
        (lambda path: path.symlink_to(save(path.parent / ".ferrule/config.yaml", "api_key: x")), "may hold keys"),
        (lambda path: path.symlink_to("missing.md"), "No such file"),
        (lambda path: path.symlink_to(path), "links"),
        (lambda path: path.mkdir(), "not an ordinary file"),
        (lambda path: os.mkfifo(path), "not an ordinary file"),
        (lambda path: path.write_bytes(b"a\0b\0"), "Save it as UTF-8"),
    ],
)
def test_a_guide_that_cannot_be_used_is_left_out_with_its_cause(trusted, make, cause):
    make(trusted / "AGENTS.md")

    guide, problem = read_guide(trusted)

    assert guide == "" and cause in problem.partition("is not loaded: ")[2]


def test_the_guide_may_be_in_another_encoding(trusted):
    (trusted / "AGENTS.md").write_bytes("先运行测试".encode("gbk"))

    assert read_guide(trusted) == ("先运行测试", "")


def test_the_guide_may_be_a_link_within_the_workspace(trusted):
    (trusted / "AGENTS.md").symlink_to(save(trusted / "docs/guide.md", GUIDE))

    assert read_guide(trusted) == (GUIDE, "")


def test_both_the_user_and_the_model_learn_that_a_long_guide_is_cut(server, trusted, caplog):
    save(trusted / "AGENTS.md", "A whole rule.\n" * MAX_GUIDE_CHARS)
    agent = host_for("-t", "calculate").default
    server.fallback = lambda _: says("Hi.")

    agent.run_sync("Hi.")
    agent.run_sync("Hi again.")

    prompt = prompts(server)[0]
    assert "A whole rule.\n[The rest of AGENTS.md is left out.]" in prompt and len(prompt) < MAX_GUIDE_CHARS + 1000
    assert caplog.text.count("is over 16,000 characters") == 1
    assert "! AGENTS.md: " in ferrule("doctor", "-m", "openai:m", "-t", "calculate").stdout


def test_a_jarvis_platform_gets_it_as_its_system_prompt(workspace):
    platform = home() / "models/scripted.py"
    source = (ROOT / "tests/compat/plugins/jarvis/platforms/scripted.py").read_text(encoding="utf-8")
    save(platform, source.replace("CALL if len(self.heard) == 1 else", "self.system.partition('Workspace: ')[2] +"))

    done = ferrule("run", "Hi.", "-m", "scripted", "--deny", "*", env={"SCRIPTED_PREFIX": " heard"})

    assert done.stdout.startswith(f'"." (which is {workspace})\nDate: ') and done.stdout.endswith(
        " heard [unset] Hi.\n"
    )
