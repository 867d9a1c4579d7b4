import errno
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


@pytest.mark.parametrize("version", ["2", "4"])
async def test_git_status_is_no_change_neither_the_models_nor_the_users(work, version):
    git(work.folder, "update-index", "--index-version", version)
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
    assert ".git" in work.history.restore().left
    work.history.restore(force=True)
    assert git(work.folder, "log", "--format=%s") == "first"


async def test_objects_that_the_users_commit_shares_outlast_a_forced_redo_and_its_undo(work):
    await work.turn(f"echo two > src/a.py; {COMMIT}")
    work.history.restore()
    save(work / "src/a.py", "two\n")
    git(work.folder, "commit", "-qam", "mine")

    work.history.restore(redo=True, force=True)
    work.history.restore()

    assert git(work.folder, "log", "--format=%s").split() == ["mine", "first"]
    git(work.folder, "fsck", "--strict")


async def test_a_repository_stays_whole_when_the_disk_is_full(work, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = tree(work.folder)
    await work.turn("git gc -q")

    with monkeypatch.context() as patch:
        patch.setattr("ferrule.undo.restoring.os.replace", full)
        assert work.history.restore().left == {".git": "no space left on device"}
    assert git(work.folder, "show", "HEAD:src/a.py") == "one"

    assert work.history.restore().left == {}
    assert tree(work.folder) == before


@pytest.mark.real_program
async def test_a_branch_may_be_named_like_a_key_file(confined):
    before = tree(confined.folder)

    results = await confined.turn(f"git switch -qc fix/api.key; echo two > src/a.py; {COMMIT}", "git log")

    assert [result.ok for result in results] == [True, True]
    confined.history.restore()
    assert tree(confined.folder) == before


@pytest.mark.real_program
async def test_a_commit_from_a_subfolder_is_undone_in_the_repository_above(confined):
    whole, before = confined.folder, tree(confined.folder)
    inner = Work(whole / "src", "auto")

    [result] = await inner.turn(f"echo two > a.py; {COMMIT.replace('-A', 'a.py')}")

    assert result.ok and inner.listed() == [["changed ../.git/", "changed a.py"]]
    inner.history.restore()
    assert tree(whole) == before
