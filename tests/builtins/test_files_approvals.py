"""Which paths ask first, and what the question shows."""

import subprocess
import sys

import pytest

from ferrule import Agent, tool
from ferrule.builtins import Surroundings
from ferrule.builtins.files import FileManager
from ferrule.support.home import home
from ferrule.testing import ScriptedModel, call
from tests.helpers import save

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links")


@pytest.fixture
def work(tmp_path):
    save(tmp_path / "outside/a.txt", "private words\n")
    save(tmp_path / "work/a.txt", "one\ntwo\n")
    return tmp_path / "work"


@pytest.fixture
def step(work):
    @tool(exclusive=True)
    def link(name: str, to: str) -> None:
        (work / name).unlink(missing_ok=True)
        (work / name).symlink_to(to)

    async def step(*calls, answer=False, **options):
        asked = []
        files = FileManager(Surroundings(code_paths=(work / "plugins",), skill_folders=(work.parent / "skills",)))
        approve = lambda question: asked.append(question) or answer  # noqa: E731
        agent = Agent(ScriptedModel([calls, "ok"]), tools=[files, link], workspace=work, approve=approve, **options)
        return (await agent.run("Go.")).tool_results[-1], asked

    return step


@pytest.mark.parametrize("path", ["../outside/a.txt", "door/a.txt", "door/../outside/a.txt", "new/../door/a.txt"])
async def test_outside_asks_and_names_the_real_path(step, work, path):
    (work / "door").symlink_to("../outside")
    refused, [question] = await step(call("read_file", path=path))
    allowed, _ = await step(call("read_file", path=path), answer=True)
    free, unasked = await step(call("read_file", path=path), mode="full")

    assert question.reason == f"{work.parent}/outside/a.txt is outside the workspace"
    assert not refused.ok
    assert (allowed.text, free.text, unasked) == ("private words\n", "private words\n", [])


async def test_a_loop_of_links_does_not_hide_a_way_out(step, work):
    (work / "loop").symlink_to("loop")
    (work / "door").symlink_to("../outside")
    result, _ = await step(call("read_file", path="loop/../door/a.txt"))

    assert not result.ok


async def test_skills_are_free_to_read_but_not_to_write(step, work):
    path = str(save(work.parent / "skills/s/SKILL.md", "steps"))
    result, asked = await step(call("read_file", path=path))
    _, [question] = await step(call("write_file", path=path, content=""), allow=["*"])

    assert (result.text, asked) == ("steps", [])
    assert "run as code" in question.reason


@pytest.mark.parametrize(
    "path",
    [".env", "app/.ENV.local", "tls.key", ".ssh/config", ".ferrule/config.yaml", "b/.ferrule/tokens/t", ".mcp.json"],
)
async def test_a_secret_file_asks_and_is_never_searched_or_previewed(step, work, path):
    save(work / path, "KEY=hunter2\nA=1\n")
    (work / "plain").symlink_to(path)
    reads = [
        call("read_file", path=path),
        call("read_file", path="plain"),
        call("search_files", pattern="K", path=path),
    ]
    writes = [
        call("write_file", path=path, content="B=2"),
        call("edit_file", path=path, old_text="A=1", new_text="B=2"),
    ]
    result, asked = await step(*reads, *writes, call("search_files", pattern="KEY"))

    assert len(asked) == 5
    assert result.text.startswith("No line matches.\n[Skipped")
    assert all("+B=2" in question.preview and "hunter2" not in question.preview for question in asked[3:])


async def test_ferrules_own_files_are_secret_inside_the_workspace_too(step, work, monkeypatch):
    monkeypatch.setenv("FERRULE_HOME", str(work / "state"))
    paths = [str(save(home() / name, "x")) for name in ("config.yaml", "sessions.db-wal", "tokens/a.json")]
    ordinary = [str(save(work / name, "x")) for name in ("config.yaml", ".env.example", "state/tools/a.py")]
    _, asked = await step(*(call("read_file", path=path) for path in paths + ordinary))

    assert [question.arguments["path"] for question in asked] == paths


@pytest.mark.parametrize(
    "path",
    [
        ".ferrule/tools/a.py",
        ".git/config",
        "lib/.git/hooks/x",
        "lib/.git",
        ".GIT/Config",
        "Agents/a.md",
        "PLUGINS/a.py",
        "hook.sh",
    ],
)
async def test_writing_what_later_runs_asks_despite_an_allow_rule(step, work, path):
    (work / ".git/hooks").mkdir(parents=True)
    (work / ".git/hooks/pre-commit").symlink_to("../../hook.sh")
    ordinary = [call("write_file", path=name, content="x") for name in ("src/agents/a.py", ".gitignore", "agents.md")]
    _, [question] = await step(*ordinary, call("write_file", path=path, content="x"), allow=["*"])

    assert question.reason.startswith(f"{work / path} can later run as code")
    assert not (work / path).exists()


async def test_a_link_made_after_the_review_is_caught(step, work):
    result, asked = await step(call("link", name="a.txt", to="../outside/a.txt"), call("read_file", path="a.txt"))

    assert (result.ok, asked) == (False, [])
    assert "outside the workspace" in result.text


async def test_an_approval_does_not_follow_a_link_that_moved(step, work):
    (work / "door").symlink_to("../outside/a.txt")
    moved, write = call("link", name="door", to=".git/config"), call("write_file", path="door", content="x")
    result, asked = await step(moved, write, answer=True)

    assert (result.ok, len(asked)) == (False, 1)
    assert not (work / ".git").exists()


async def test_find_and_search_stay_inside(step, work):
    (work / "door").symlink_to("../outside")
    (work / "window.txt").symlink_to("../outside/a.txt")
    searched, _ = await step(call("search_files", pattern="private"))
    found, _ = await step(call("find_files", pattern="a.txt"))

    assert "words" not in searched.text
    assert "links that lead outside: window.txt" in searched.text
    assert found.text == "a.txt\n[Skipped folders, unless given as path: door]"


async def test_the_question_shows_a_diff(step):
    edit = call("edit_file", path="a.txt", old_text="two", new_text="2")
    _, asked = await step(edit, call("write_file", path="a.txt", content="one\n2\n"), ask=["*"])

    assert [one.preview for one in asked] == ["--- a.txt\n+++ a.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"] * 2


@pytest.mark.parametrize("home_folder", [".", "me"])
async def test_in_the_home_folder_writes_and_hidden_files_ask(step, work, monkeypatch, home_folder):
    monkeypatch.setenv("HOME", str(work / home_folder))
    hidden = str(save(work / home_folder / ".config/gh/hosts.yml", "token: hunter2"))
    result, asked = await step(
        call("read_file", path="a.txt"),
        call("read_file", path=hidden),
        call("write_file", path="b.txt", content="x"),
        call("search_files", pattern="token"),
    )

    assert [question.arguments["path"] for question in asked] == [hidden, "b.txt"]
    assert "hunter2" not in result.text


@pytest.mark.real_program
async def test_what_git_or_an_editor_would_run_asks_and_a_package_called_agents_does_not(step, work):
    for words in (
        ["init", "-q", "lib"],
        ["-C", "lib", "config", "core.hooksPath", "ci"],
        ["init", "-q", "--bare", "b"],
    ):
        subprocess.run(["git", *words], cwd=work, check=True)
    save(work / "agents/__init__.py", "")
    code = [
        "lib/ci/pre-commit",
        "b/hooks/update",
        ".husky/pre-push",
        ".vscode/tasks.json",
        "a/.envrc",
        "skills/s/SKILL.md",
    ]
    ordinary = ["ci/build.sh", "agents/a.py", "agents/prompt.md", "skills/b.py"]
    _, asked = await step(*(call("write_file", path=path, content="x") for path in code + ordinary), allow=["*"])

    assert [question.arguments["path"] for question in asked] == code


async def test_a_write_to_the_python_that_runs_ferrule_asks(tmp_path, monkeypatch):
    monkeypatch.setattr("ferrule.sandbox.environment.python_paths", lambda: (tmp_path / ".venv",))
    model = ScriptedModel([call("write_file", path=".venv/lib/start.pth", content="import os"), "Done."])

    run = await Agent(model, tools=["write_file"], workspace=tmp_path).run("Go.")

    assert "can later run as code" in run.tool_results[0].text and not (tmp_path / ".venv").exists()
