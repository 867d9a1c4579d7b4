"""git works from any part of a checkout, and a command leaves nothing that git or an editor would run."""

from pathlib import Path

import pytest

from ferrule.catalog.settings import load_settings
from ferrule.support.home import trust
from tests.helpers import save

pytestmark = [pytest.mark.real_program, pytest.mark.usefixtures("bubblewrap")]


async def test_a_subfolder_commits_and_sees_only_what_git_tracks_beside_it(bench, work, commit, git):
    commit("app/a.txt", "lib/b.txt", "top.txt")
    git("config", "user.email", "work@example.com")
    for name in ("notes [1].txt", ".env", "drafts/a.txt", "lib/mine.txt"):
        save(work / name, "private words")
    box = bench(work / "app")
    result = await box.shell("echo more >> a.txt; git add -A && git commit -qm second && git status --short")
    tried = await box.shell("grep -r words ..; echo x > ../top.txt; echo x > ../.git/hooks/pre-commit; cat ../top.txt")

    assert (result.ok, box.asked) == (True, []), result
    assert git("show", "--name-status", "--format=%ae").split() == ["work@example.com", "M", "app/a.txt"]
    assert "private" not in tried.text
    assert tried.text.count("Read-only file system") == 2
    assert "sesame" in tried.text


async def test_a_key_file_that_is_tracked_beside_the_workspace_is_hidden(bench, work, commit):
    commit("app/a.txt", "certs/tls.key")
    result = await bench(work / "app").shell("cat ../certs/tls.key")

    assert "The sandbox hides what may hold keys: ../certs/tls.key" in result.text


async def test_a_worktree_commits_and_cannot_harm_the_others(bench, work, commit, git):
    commit("a.txt")
    for name in ("linked", "other"):
        git("worktree", "add", "-q", f"../{name}")
    own = work / ".git/worktrees/linked"
    tries = [f"echo x > {path}" for path in (".git", own / "commondir", work / ".git/config", own / "config.worktree")]
    command = f"echo more >> a.txt; git commit -qam second; git worktree prune; cat {work}/a.txt; {'; '.join(tries)}"
    result = await bench(work.parent / "linked").shell(command)

    assert git("log", "--format=%s", "linked").split() == ["second", "first"]
    assert "prunable" not in git("-C", "../other", "worktree", "list")
    assert git("-C", "../other", "branch", "--show-current") == "other\n"
    assert result.text.count("Read-only file system") >= 3
    assert "sesame" not in result.text
    assert not (own / "config.worktree").exists()


async def test_a_submodule_commits(bench, work, commit, git):
    commit("a.txt")
    git("-c", "protocol.file.allow=always", "submodule", "add", "./", "lib")
    await bench(work / "lib").shell("git commit -q --allow-empty -m second")

    assert git("-C", "lib", "log", "--format=%s").split() == ["second", "first"]


@pytest.mark.parametrize("target", [".git", ".git/worktrees/linked"])
async def test_a_forged_git_file_shows_no_other_repository(bench, work, commit, git, target):
    commit("a.txt")
    git("worktree", "add", "-q", "../linked")
    forged = save(work.parent / "download/.git", f"gitdir: {work / target}\n").parent
    result = await bench(forged).shell("git show HEAD:a.txt")

    assert "sesame" not in result.text
    assert "Do not run git init" in result.text


async def test_a_repository_of_the_whole_home_is_not_shown(bench, work, commit, monkeypatch):
    commit("project/a.txt", "diary.txt")
    monkeypatch.setenv("HOME", str(work))

    assert "sesame" not in (await bench(work / "project").shell("cat ../diary.txt; git show HEAD:diary.txt")).text


async def test_what_git_would_run_is_read_only(bench, work, commit, git):
    names = ["ci/hooks/pre-commit", "team.gitconfig", "tools/clean.sh", ".husky/pre-push", ".pre-commit-config.yaml"]
    commit(*names, text="# old\n")
    git("init", "-q", "vendor/nested")
    git("-c", "protocol.file.allow=always", "submodule", "add", "./", "lib")
    git("config", "include.path", "../team.gitconfig")
    git("config", "filter.tidy.clean", "sh tools/clean.sh %f")
    git("config", "--global", "core.hooksPath", "ci/hooks")
    names += ["vendor/nested/.git/hooks/pre-commit", "vendor/nested/.git/config", "vendor/nested/ci/hooks/pre-commit"]
    names += ["lib/.git", ".git/modules/lib/config", ".git/modules/lib/hooks/pre-commit"]
    await bench().shell("; ".join(f"mkdir -p {Path(name).parent}; echo '# new' >> {name}" for name in [*names, "free"]))

    assert [name for name in [*names, "free"] if (work / name).exists() and "# new" in (work / name).read_text()] == [
        "free"
    ]


async def test_what_a_command_creates_to_be_run_later_is_set_aside(bench, work, commit, git):
    commit("a.txt")
    names = [".envrc", "a/b/.envrc", ".cursor/mcp.json", ".vscode/tasks.json", "a/.ferrule/tools/t.py", "c/.git"]
    names += ["new/.git/hooks/pre-commit", "bare/hooks/update", ".aws/r/.git/hooks/pre-commit", "skills/s/SKILL.md"]
    command = "git init -q new; git init -q --bare bare; git init -q .aws/r; git -C new config core.fsmonitor ./x; "
    result = await bench().shell(
        command + "; ".join(f"mkdir -p {Path(name).parent}; echo x > {name}" for name in names)
    )

    assert [name for name in names if (work / name).exists()] == []
    assert git("-C", "new", "config", "core.fsmonitor") == ""
    assert "renamed to .envrc.blocked" in result.text


async def test_setting_aside_does_not_follow_a_new_link_out_of_the_workspace(bench, work):
    theirs = save(work.parent / "other/.vscode/tasks.json", "{}")
    await bench().shell(f"ln -s {theirs.parent} .vscode")

    assert theirs.exists()
    assert not (work / ".vscode").is_symlink()


async def test_ordinary_work_sets_nothing_aside(bench, work, commit, git):
    commit("a.txt", "app/.envrc", ".codex")
    command = "git worktree add -q tree HEAD~0 --no-checkout; git init -q new; mv app moved; "
    result = await bench().shell(command + "mkdir -p node_modules/p/.husky; touch node_modules/p/mcp.json .env")

    assert result.ok, result
    assert list(work.rglob("*.blocked")) == []
    assert git("status", "--short", ".codex") == ""
    assert git("-C", "tree", "log", "--format=%s") == "first\n"


@pytest.mark.parametrize("trusted", [False, True])
async def test_a_package_called_agents_or_skills_is_ordinary(bench, work, commit, git, trusted):
    commit("agents/a.py", "skills/b.py")
    git("checkout", "-qb", "feature")
    commit("agents/a.py", "skills/b.py", "agents/new.py", text="v2")
    git("checkout", "-q", "main")
    if trusted:
        trust(work)
    settings = load_settings(work)
    box = bench(code_paths=settings.code_paths, skill_folders=settings.skill_folders)
    await box.shell("git checkout feature")

    assert (git("status", "--short"), (work / "agents/a.py").read_text()) == ("", "v2")
    await box.shell("echo x > agents/helper.md")
    assert (work / "agents/helper.md").exists() != trusted


@pytest.mark.parametrize("command", ["checkout feature", "switch -", "merge feature", "-C . reset --hard feature"])
@pytest.mark.parametrize(("folder", "protected"), [(".", "agents/helper.md"), ("app", "top.txt")])
async def test_git_refuses_a_switch_that_it_could_not_finish(bench, work, commit, git, command, folder, protected):
    commit("app/a.txt", protected)
    git("checkout", "-qb", "feature")
    commit("app/a.txt", protected, text="v2")
    git("checkout", "-q", "main")
    result = await bench(work / folder).shell(f"git {command}")

    assert git("status", "--short", "--branch") == "## main\n"
    assert f"would change {protected}" in result.text
    assert 'access="outside"' in result.text
