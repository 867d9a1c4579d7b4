import os

import pytest

from ferrule.testing import call
from tests.helpers import save
from tests.undo.conftest import Work, git, tree

COMMIT = "git add -A && git -c user.name=m -c user.email=m@example.com commit -qm model"


@pytest.fixture(autouse=True)
def repository(work):
    for name, text in {"src/a.py": "one", ".gitignore": "*.log", "only.log": "ignored"}.items():
        save(work / name, text)
    for command in ("init -q", "add .", "commit -qm first"):
        git(work.folder, *command.split())


def refresh_the_index(work):
    os.utime(work / ".gitignore", (1, 1))
    index = (work / ".git/index").read_bytes()
    git(work.folder, "status")
    assert (work / ".git/index").read_bytes() != index


@pytest.mark.parametrize(
    "command",
    [f"echo two > src/a.py; {COMMIT}", "rm -rf .git", "git clean -fdxq; git checkout -qb other; git gc -q --prune=now"],
)
async def test_the_repository_comes_back_byte_for_byte(work, command):
    before = tree(work.folder)

    await work.turn(command)

    assert [name for name in work.listed()[0] if ".git" in name] in (["changed .git/"], ["deleted .git/"])
    assert work.history.restore().left == {}
    assert tree(work.folder) == before


async def test_git_status_is_no_change_neither_the_models_nor_the_users(work):
    first = git(work.folder, "rev-parse", "HEAD")
    await work.turn(f"echo two > src/a.py; {COMMIT}")
    await work.turn("touch -d 2001-01-01 .gitignore; git status")
    refresh_the_index(work)

    assert len(work.listed()) == 1
    assert work.history.restore().left == {}
    assert (git(work.folder, "rev-parse", "HEAD"), git(work.folder, "status", "--short")) == (first, "")


@pytest.mark.parametrize("later", ["commit --allow-empty -qm user", "branch keep"])
async def test_a_repository_that_the_user_has_worked_in_since_is_left_whole(work, later):
    await work.turn(f"echo two > src/a.py; {COMMIT}")
    git(work.folder, *later.split())
    last, repository = git(work.folder, "rev-parse", "HEAD"), tree(work / ".git")

    assert work.history.restore().left == {".git": "it was changed since"}
    assert (tree(work / ".git"), (work / "src/a.py").read_text()) == (repository, "one")

    work.history.restore(force=True)
    assert (git(work.folder, "log", "--format=%s"), git(work.folder, "show", f"{last}:src/a.py")) == ("first", "two")

    work.history.restore(redo=True)
    assert tree(work / ".git") == repository


async def test_a_commit_of_the_users_between_two_calls_keeps_what_it_rests_on(work):
    def user_commits():
        """Stands for the user's terminal."""
        git(work.folder, "commit", "--allow-empty", "-qm", "user")

    steps = f"echo two > src/a.py; {COMMIT}", call("user_commits"), f"echo three > src/a.py; {COMMIT}"
    await work.turn(*steps, tools=["shell", user_commits])
    work.history.restore()

    assert git(work.folder, "log", "--format=%s").split() == ["user", "model", "first"]
    git(work.folder, "fsck", "--strict")


@pytest.mark.real_program
async def test_a_commit_from_a_subfolder_is_undone_in_the_repository_above(confined):
    whole, before = confined.folder, tree(confined.folder)
    inner = Work(whole / "src", "auto")

    [result] = await inner.turn(f"echo two > a.py; {COMMIT.replace('-A', 'a.py')}")

    assert result.ok and inner.listed() == [["changed ../.git/", "changed a.py"]]
    inner.history.restore()
    assert tree(whole) == before
