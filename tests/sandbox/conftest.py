import os
import shutil
import subprocess
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import pytest

from ferrule import Agent, sandbox
from ferrule.builtins import Surroundings
from ferrule.builtins.python import PythonInterpreter
from ferrule.builtins.shell import Shell
from ferrule.sandbox.bubblewrap import probe
from ferrule.testing import ScriptedModel, call
from tests.helpers import save, unavailable


@pytest.fixture
def bubblewrap():
    if problem := sandbox.problem():
        unavailable(problem)


@pytest.fixture
def no_sandbox(monkeypatch, tmp_path):
    """A PATH that holds only the returned folder, which is empty."""
    (programs := tmp_path / "programs").mkdir()
    monkeypatch.setenv("PATH", str(programs))
    probe.cache_clear()
    yield programs
    probe.cache_clear()


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def git(work):
    if not shutil.which("git", path=os.defpath):
        unavailable("git is not installed")
    save(Path.home() / ".gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")
    return lambda *words: subprocess.run(["git", *words], cwd=work, capture_output=True, text=True).stdout


@pytest.fixture
def commit(work, git):
    def commit(*names, text="sesame\n"):
        for name in names:
            save(work / name, text)
        for step in ("init -q", "add -A", "commit -qm first"):
            git(*step.split())

    return commit


class Bench:
    """Both toolsets, called as a model would call them."""

    def __init__(self, workspace, settings, code_paths=(), skill_folders=()):
        surroundings = Surroundings(settings, tuple(code_paths), tuple(skill_folders))
        self.workspace, self.tools, self.asked = workspace, [Shell(surroundings), PythonInterpreter(surroundings)], []

    def agent(self, *calls, answer=False, **options):
        def approve(question):
            self.asked.append(question)
            return answer

        model = ScriptedModel([*calls, "ok"])
        return Agent(model, tools=self.tools, workspace=self.workspace, approve=approve, **options)

    async def run(self, *calls, session=None, **options):
        return (await self.agent(*calls, **options).run("Go.", session=session)).tool_results

    async def shell(self, command, **options):
        return (await self.run(call("shell", command=command), **options))[-1]

    async def python(self, *codes, **options):
        return await self.run(*(call("run_python_code", code=code) for code in codes), **options)


@pytest.fixture
async def bench(work):
    async with AsyncExitStack() as stack:

        def bench(workspace=work, code_paths=(), skill_folders=(), **settings):
            made = Bench(workspace, settings, code_paths, skill_folders)
            for toolset in made.tools:
                stack.push_async_exit(toolset)
            return made

        yield bench


@pytest.fixture
def running(work):
    """The names of the live processes that are in the workspace."""

    def running():
        names = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cwd").readlink() == work and int(process.name) != os.getpid():
                    names.append((process / "comm").read_text().strip())
        return names

    return running
