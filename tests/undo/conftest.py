import os
import stat
import subprocess

import pytest

from ferrule import Agent, sandbox
from ferrule.testing import ScriptedModel, call
from ferrule.undo.history import History
from tests.helpers import unavailable


def tree(folder):
    """Every name below the folder, with its mode and its bytes or its link's target."""
    found = {}
    for path in folder.rglob("*"):
        mode = path.lstat().st_mode
        content = str(path.readlink()) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
        found[str(path.relative_to(folder))] = mode, content
    return found


def git(folder, *arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


class Work:
    """A workspace, and a model that does in it what a test says. A text stands for a shell command."""

    def __init__(self, folder, mode):
        self.folder, self.mode, self.history, self.asked = folder, mode, History(folder), []

    def __truediv__(self, name):
        return self.folder / name

    def agent(self, *steps, answer=False, **options):
        def approve(question):
            self.asked.append(question.reason)
            return answer

        model = ScriptedModel([*(call("shell", command=one) if isinstance(one, str) else one for one in steps), "ok"])
        options = {"tools": ["file_manager", "shell", "python_interpreter"], "mode": self.mode} | options
        return Agent(model, workspace=self.folder, approve=approve, **options)

    async def turn(self, *steps, session=None, **options):
        async with self.agent(*steps, **options) as agent:
            return (await agent.run("Go.", session=session)).tool_results

    def listed(self):
        return [[str(file) for file in turn.files] for turn in self.history.turns()]


@pytest.fixture
def work(tmp_path):
    """Commands run unconfined, so that no sandbox is needed."""
    if os.name == "nt":
        pytest.skip("commands do not run on Windows")
    (tmp_path / "work").mkdir()
    return Work(tmp_path / "work", "full")


@pytest.fixture
def confined(work):
    if problem := sandbox.problem():
        unavailable(problem)
    work.mode = "auto"
    return work
