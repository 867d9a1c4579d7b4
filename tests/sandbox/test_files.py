"""What a command sees of the machine, and what it can change."""

import sys
from pathlib import Path

import pytest

from ferrule.support.home import home
from ferrule.testing import call
from tests.helpers import save, says

pytestmark = [pytest.mark.real_program, pytest.mark.usefixtures("bubblewrap")]


async def test_the_workspace_is_writable_at_its_real_path_and_nothing_is_left_in_it(bench, work, tmp_path):
    (tmp_path / "door").symlink_to(work)
    box = bench(tmp_path / "door")
    result = await box.shell("pwd; echo 你好 > a.txt; python -c 'import sys; print(sys.prefix)'")

    assert (result.text, box.asked) == (f"{work}\n{sys.prefix}", [])
    assert [(path.name, path.read_text()) for path in work.iterdir()] == [("a.txt", "你好\n")]


async def test_nothing_outside_can_be_read(bench, work, tmp_path):
    paths = [save(folder / "a.txt", "private words") for folder in (tmp_path, Path.home(), home())]
    (work / "link").symlink_to(paths[0])
    result = await bench().shell(f"cat link ../a.txt ~/a.txt {' '.join(map(str, paths))}")

    assert result.text.count("No such file") == 6
    assert "private" not in result.text


async def test_nothing_outside_can_be_written(bench, tmp_path):
    shown = save(tmp_path / "shown/a.txt", "old")
    tries = f"echo new > ../b.txt; echo new > {shown}; cat {shown}"
    writable = f"for at in / /usr /etc /dev /proc/sys/kernel/hostname {sys.prefix}; do test -w $at && echo $at; done"
    result = await bench(readable=[str(shown.parent)]).shell(f"{tries}; {writable}")

    assert "Read-only file system\nold\nYou can write only" in result.text
    assert shown.read_text() == "old"
    assert not (tmp_path / "b.txt").exists()


async def test_key_files_in_the_workspace_are_hidden(bench, work):
    names = [".env", "app/.env.local", "deep/er/tls.key", ".ssh/config", ".ferrule/mcp.json", "tool_settings.yaml"]
    names += [".mcp.json", ".cursor/mcp.json", ".jarvis/config.yaml", "b/.ferrule/tokens/t", "b/model_settings.yaml"]
    for name in names:
        save(work / name, "private words\n")
    save(work / ".env.example", "public words\n")
    result = await bench().shell(f"grep -r words .; cat {' '.join(names)}; echo x > .env; mv .env moved; cat moved")

    assert "public words" in result.text
    assert "private" not in result.text
    assert (work / ".env").read_text() == "private words\n"


async def test_no_key_is_in_the_environment_or_in_proc(bench, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private-words")
    monkeypatch.setenv("ODDLY_NAMED", "private-words")
    monkeypatch.setenv("WANTED", "public-words")
    # Reversed, since output is also cleaned of known keys.
    code = "import glob\nfor p in glob.glob('/proc/[0-9]*/environ') + glob.glob('/proc/[0-9]*/cmdline'):\n"
    code += "    try: print(open(p).read()[::-1])\n    except PermissionError: pass"
    box = bench(variables="WANTED")

    for result in (await box.shell(f'python -c "{code}"'), *await box.python(code)):
        assert "WANTED=public-words" in result.text[::-1]
        assert "private" not in result.text[::-1]


async def test_there_is_no_network_unless_allowed(bench, server):
    server.replies.append(says("hello"))
    command = f"python -c 'import urllib.request as r; print(r.urlopen(\"{server.root}\").status)'"
    refused = await bench().shell(command)

    assert "The user can allow it with the setting tools.shell.network" in refused.text
    assert not server.requests
    assert (await bench(network="yes").shell(command)).text == "200"


@pytest.mark.parametrize("exists", [True, False], ids=["existing", "missing"])
async def test_code_paths_are_read_only(bench, work, exists):
    names = [".ferrule/tools", ".git/hooks", "my/plugins"]
    save(work / ".git/config", "old")
    for name in names if exists else ():
        (work / name).mkdir(parents=True)
    before = sorted(work.rglob("*"))
    tries = [f"mkdir -p {name} && echo new > {name}/a" for name in names]
    tries += ["echo new > .git/config", "mv .git moved", "mv my moved", "rm -r .ferrule"]
    result = await bench(code_paths=[work / "my/plugins"]).shell("\n".join(f"{one} && echo DONE" for one in tries))

    assert "DONE" not in result.text
    assert sorted(work.rglob("*")) == before
    assert (work / ".git/config").read_text() == "old"


async def test_names_that_no_mount_can_hold_are_put_right_afterwards(bench, work):
    save(work / "real/a.py", "old")
    (work / "plugins").symlink_to("real")
    command = "echo new > plugins/a.py; rm plugins; mkdir plugins agents; echo new > agents/a.md; touch extra.py"
    result = await bench(code_paths=[work / "plugins", work / "extra.py"]).shell(command)

    assert (work / "plugins/a.py").read_text() == "old"
    assert not (work / "agents/a.md").exists()
    assert not (work / "extra.py").exists()
    assert (work / "agents/a.md.blocked").read_text() == "new\n"
    assert "renamed to a.md.blocked" in result.text


async def test_git_works_but_a_new_repository_gets_no_hook_or_program(bench, work, git):
    save(work / ".env", "private words")
    save(work / "a.txt", "one")
    box = bench()
    first = await box.shell("git init -q && git config core.pager cat && touch .git/hooks/pre-commit")
    second = await box.shell("git add -A && git commit -qm First")

    assert (first.ok, second.ok) == (True, True), (first, second)
    assert git("log", "--format=%an", "--name-only").split() == ["Test", "a.txt"]
    assert git("config", "core.pager") == ""
    assert not (work / ".git/hooks/pre-commit").exists()


async def test_a_skills_script_runs_from_ferrules_home(bench):
    script = save(home() / "skills/greet/run.py", "print('hello')")
    save(script.with_name(".env"), "private words")
    save(home() / "config.yaml", "private words")
    command = f"python {script}; cat {script.parent}/.env {home()}/config.yaml; echo > {script}"
    result = await bench(skill_folders=[home() / "skills"]).shell(command)

    assert result.text.startswith("hello\n")
    assert "private" not in result.text
    assert script.read_text() == "print('hello')"


async def test_a_workspace_that_holds_the_home_asks_and_is_still_confined(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "work/me"))
    save(tmp_path / "work/me/.ssh/config", "private words")
    save(tmp_path / "outside.txt", "private words")
    box, command = bench(), "touch ran; cat me/.ssh/config ../outside.txt"

    assert not (await box.shell(command)).ok
    assert not (tmp_path / "work/ran").exists()
    said = (await box.shell(command, answer=True)).text.splitlines()
    assert said[:2] == ["cat: me/.ssh/config: Permission denied", "cat: ../outside.txt: No such file or directory"]
    assert [(question.preview, "home folder" in question.reason) for question in box.asked] == [(command, True)] * 2


async def test_a_workspace_too_large_to_search_asks(bench, work, monkeypatch):
    monkeypatch.setattr("ferrule.sandbox.survey.MAX_NAMES", 2)
    for name in "abc":
        save(work / name, "")
    box = bench()

    assert not (await box.shell("true")).ok
    assert "could not be searched in full" in box.asked[0].reason


async def test_other_systems_names_work(bench):
    results = await bench().run(call("shell", query="echo a"), call("python", code="1 + 1"))

    assert [result.text for result in results] == ["a", "2"]


async def test_git_does_not_take_a_hidden_folder_for_deleted(bench, commit):
    commit("notes.txt", ".docker/Dockerfile", "src/credentials/store.py")
    result = await bench().shell("echo more >> notes.txt; git add -A; git commit -qam second; git ls-files 2>&1")
    assert result.text.splitlines()[-3:] == [".docker/Dockerfile", "notes.txt", "src/credentials/store.py"]
    assert "second" in (await bench().shell("git log --oneline")).text


async def test_the_model_is_told_how_to_use_git_around_a_tracked_key_file(bench, commit):
    commit("notes.txt", "tests/server.pem")
    refused = await bench().shell("echo more >> notes.txt; git add -A")
    assert not refused.ok
    pathspec = "':!tests/server.pem'"
    assert pathspec in refused.text
    result = await bench().shell(f"git add -A -- {pathspec} && git commit -qm second && git show --name-only --format=")
    assert result.text == "notes.txt"


async def test_a_key_file_is_shown_only_when_readable_names_it(bench, work, commit):
    commit("notes.txt", "tests/server.pem", "other.pem")
    tools = bench(readable=[str(work / "tests/server.pem"), str(work)])
    assert (await tools.shell("git diff -- tests && cat tests/server.pem")).text == "sesame"
    assert not (await tools.shell("echo x > tests/server.pem")).ok
    refused = await tools.shell("cat other.pem")
    assert "sesame" not in refused.text
    assert "tools.shell.readable" in refused.text


async def test_the_model_is_told_why_git_cannot_change_its_config(bench, commit):
    commit("notes.txt")
    assert "You can write only" in (await bench().shell("git remote add origin ../other")).text


async def test_a_file_that_is_out_of_sight_does_not_pass_for_missing(bench, work):
    box = bench()
    outside = [await box.shell("ls ~/data.csv"), await box.shell("cat /data/a"), *await box.python("open('/data/a')")]
    assert all("may exist" in result.text for result in outside), outside
    assert "may exist" not in (await box.shell(f"cat {work}/data.csv /tmp/data.csv sub/data.csv")).text
