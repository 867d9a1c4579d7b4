"""Shared folders, with real git on local repositories and a loopback server."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ferrule.sources.git import last_result, refresh, sync
from ferrule.sources.specs import ToolFolder
from tests.helpers import free_port, unavailable

pytestmark = pytest.mark.real_program
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses a shell script")


def git(folder, *arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, text, name="tools/a.py"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    git(folder, "add", "--force", name)
    git(folder, "commit", "-m", text)
    git(folder, "update-server-info")
    return git(folder, "rev-parse", "HEAD")


def content(folder):
    return (folder / "tools/a.py").read_text()


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.fixture
def origin(tmp_path):
    if not shutil.which("git"):
        unavailable("git is not installed")
    git(tmp_path, "init", "--initial-branch=main", "origin")
    commit(tmp_path / "origin", "one")
    return tmp_path / "origin"


@pytest.fixture
def clone(origin, tmp_path):
    git(tmp_path, "clone", origin, "clone")
    return tmp_path / "clone"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.gate.wait()
        if self.server.locked:
            self.send_response(401)
            self.send_header("www-authenticate", 'Basic realm="tools"')
            self.end_headers()
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def host(origin):
    """Serves the origin over HTTP while its `gate` is open."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=origin)) as server:
        server.gate, server.locked = threading.Event(), False
        server.url = f"http://127.0.0.1:{server.server_port}/.git"
        server.handle_error = lambda *_: None
        server.gate.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.gate.set()
        server.shutdown()


def test_a_url_is_cloned_and_then_follows_its_remote(origin, state, tmp_path):
    folder = ToolFolder(path=tmp_path / "clones/team", url=origin.as_uri())
    assert last_result(folder, state) is None

    assert "cloned" in sync(folder, state).message
    assert "up to date" in sync(folder, state).message
    head = commit(origin, "two")
    result = sync(folder, state)

    assert result.ok and head[:7] in result.message and last_result(folder, state) == result
    assert content(folder.path) == "two"
    assert list(folder.path.parent.iterdir()) == [folder.path]


def test_a_subfolder_updates_its_clone_and_leaves_nothing_in_it(origin, clone, state):
    commit(origin, "two")

    assert sync(ToolFolder(path=clone / "tools"), state).ok
    assert content(clone) == "two"
    assert git(clone, "status", "--porcelain", "--ignored") == ""


def test_folders_that_are_no_clones_are_left_alone(origin, clone, state, tmp_path):
    commit(origin, "two")
    for path in (tmp_path / "plain", clone / "untracked"):
        path.mkdir()
        result = sync(ToolFolder(path=path), state)
        assert result.ok and "nothing to sync" in result.message

    assert content(clone) == "one"
    assert not sync(ToolFolder(path=tmp_path / "missing"), state).ok


@pytest.mark.parametrize("change", ["edited", "committed", "untracked", "ignored"])
def test_local_work_is_never_touched(origin, clone, state, change):
    git(clone, "config", "merge.autoStash", "true")
    name = "tools/a.py" if change in ("edited", "committed") else "new.py"
    commit(origin, "theirs", name)
    (clone / name).write_text("mine")
    if change == "committed":
        commit(clone, "mine")
    if change == "ignored":
        (clone / ".git/info/exclude").write_text(name)
    head = git(clone, "rev-parse", "HEAD")

    assert not sync(ToolFolder(path=clone), state).ok
    assert (clone / name).read_text() == "mine"
    assert git(clone, "rev-parse", "HEAD") == head and git(clone, "stash", "list") == ""


def test_a_clone_that_is_ahead_or_detached_stays_where_it_is(origin, clone, state):
    commit(clone, "mine")
    assert sync(ToolFolder(path=clone), state).ok
    git(clone, "switch", "--detach")
    commit(clone, "on no branch")

    assert "not on a branch" in sync(ToolFolder(path=clone), state).message
    assert "on no branch" in sync(ToolFolder(path=clone, ref="main"), state).message
    assert content(clone) == "on no branch"


@pytest.mark.parametrize("own", [True, False])
def test_a_ref_pins_a_tag_a_commit_or_a_branch(origin, clone, state, tmp_path, own):
    path, url = (tmp_path / "own", str(origin)) if own else (clone, None)
    git(origin, "tag", "-a", "v1", "-m", "v1")
    second = commit(origin, "two")
    git(origin, "switch", "-c", "stable")
    commit(origin, "stable one")
    git(origin, "switch", "main")
    commit(origin, "three")

    def at(ref):
        result = sync(ToolFolder(path=path, url=url, ref=ref), state)
        assert result.ok, result.message
        return content(path)

    assert [at("v1"), at(second[:10]), at("stable")] == ["one", "two", "stable one"]
    git(origin, "switch", "stable")
    commit(origin, "stable two")
    assert at("stable") == "stable two"
    assert at(None) == ("three" if own else "stable two")
    origin.rename(tmp_path / "gone")
    assert at("v1") == "one"


@pytest.mark.parametrize(
    ("url", "ref", "said"),
    [
        (None, "nowhere", "no branch, tag or commit 'nowhere'"),
        (None, "--orphan=x", "cannot be a branch"),
        (None, "main:other", "cannot be a branch"),
        ("--bare", None, "not a git URL"),
        ("no/such/repository", None, "does not exist"),
    ],
)
def test_a_failed_clone_says_why_and_leaves_nothing(origin, state, tmp_path, url, ref, said):
    result = sync(ToolFolder(path=tmp_path / "clones/team", url=url or str(origin), ref=ref), state)

    assert not result.ok and said in result.message
    assert not list(tmp_path.glob("clones/*"))


def test_offline_keeps_the_files_and_hides_the_credentials(clone, state, tmp_path):
    url = f"http://ann:pw@127.0.0.1:{free_port()}/tools.git?private=abc"
    git(clone, "remote", "set-url", "origin", url)

    for folder in (ToolFolder(path=clone), ToolFolder(path=tmp_path / "own", url=url)):
        result = sync(folder, state)
        assert not result.ok and "Check the network" in result.message and "\n" not in result.message
        assert "ann:" not in result.message and "private=" not in result.message
    assert content(clone) == "one"
    assert not any("ann:" in file.read_text() for file in state.iterdir())


@posix
def test_nobody_is_asked_for_a_password(host, state, tmp_path, monkeypatch):
    host.locked = True
    asker = script(tmp_path / "ask", f"touch '{tmp_path}/asked'; echo word")
    git(tmp_path, "config", "--global", "core.askPass", asker)
    for name in ("GIT_ASKPASS", "SSH_ASKPASS"):
        monkeypatch.setenv(name, asker)

    result = sync(ToolFolder(path=tmp_path / "own", url=host.url), state)

    assert not result.ok and "credential helper" in result.message
    assert not (tmp_path / "asked").exists()


@posix
def test_ssh_gets_its_agent_but_no_keys_and_no_way_to_ask(origin, state, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_SSH_COMMAND", script(tmp_path / "ssh", f"env > '{tmp_path}/seen'; exit 1"))
    for name in ("OPENAI_API_KEY", "ODDLY_NAMED"):
        monkeypatch.setenv(name, "sk-provider")
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "agent"))

    assert not sync(ToolFolder(path=tmp_path / "own", url="git@127.0.0.1:tools.git"), state).ok
    seen = (tmp_path / "seen").read_text()
    assert "sk-provider" not in seen and "SSH_AUTH_SOCK" in seen and "SSH_ASKPASS_REQUIRE=never" in seen


@posix
def test_hooks_do_not_run_and_a_surrounding_hook_does_not_mislead(origin, clone, state, tmp_path, monkeypatch):
    commit(origin, "two")
    script(clone / ".git/hooks/post-merge", f"touch '{tmp_path}/ran'")
    monkeypatch.setenv("GIT_DIR", str(origin / ".git"))

    assert sync(ToolFolder(path=clone), state).ok
    assert content(clone) == "two" and not (tmp_path / "ran").exists()


def test_a_silent_remote_is_given_up(host, state, tmp_path):
    host.gate.clear()

    result = sync(ToolFolder(path=tmp_path / "clones/team", url=host.url), state, timeout=0.3)

    assert not result.ok and "took too long" in result.message
    assert not list(tmp_path.glob("clones/*"))


def test_a_missing_git_is_named(clone, state, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    assert "git was not found" in sync(ToolFolder(path=clone), state).message


def test_syncs_at_the_same_time_take_turns(origin, state, tmp_path):
    folder = ToolFolder(path=tmp_path / "own", url=str(origin))
    for text, word in (("two", "cloned at"), ("three", "updated from")):
        commit(origin, text)
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda _: sync(folder, state), range(4)))

        assert all(result.ok for result in results), results
        assert sum(word in result.message for result in results) == 1 and content(folder.path) == text


def test_the_daily_sync_outlives_two_commands_that_do_not_wait(origin, clone, host, state, tmp_path):
    commit(origin, "two")
    git(clone, "remote", "set-url", "origin", host.url)
    host.gate.clear()
    (tmp_path / "json.py").write_text("raise SystemExit('imported from the workspace')")
    code = (
        "import sys; from pathlib import Path; from ferrule.sources import git, specs;"
        "git.refresh([specs.ToolFolder(path=Path(sys.argv[1]), listed=True)], Path(sys.argv[2]))"
    )
    command = [sys.executable, "-P", "-W", "error", "-c", code, clone, state]

    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=50), "ab"))
    assert [(run.returncode, run.stdout, run.stderr) for run in runs] == [(0, b"", b"")] * 2
    assert content(clone) == "one"
    host.gate.set()

    assert eventually(lambda: last_result(ToolFolder(path=clone), state)).ok
    assert content(clone) == "two"


def test_only_listed_clones_are_refreshed_and_only_once_a_day(origin, clone, state, tmp_path):
    refresh([ToolFolder(path=clone), ToolFolder(path=tmp_path, listed=True)], state)
    assert not state.exists()
    folder = ToolFolder(path=clone, listed=True)
    sync(folder, state)
    commit(origin, "two")
    (record,) = state.glob("*.json")

    def age(hours):
        then = int(time.time()) - hours * 3600
        os.utime(record, (then, then))
        return then

    then = age(23)
    refresh([folder], state)
    assert record.stat().st_mtime == then
    age(25)
    refresh([folder], state)
    eventually(lambda: "updated from" in last_result(folder, state).message)
    assert content(clone) == "two"


def test_a_record_in_another_format_is_not_trusted(clone, state):
    sync(ToolFolder(path=clone), state)
    (record,) = state.glob("*.json")

    for text in (json.dumps(json.loads(record.read_text()) | {"format": 2}), "{", "[]"):
        record.write_text(text)
        assert last_result(ToolFolder(path=clone), state) is None
