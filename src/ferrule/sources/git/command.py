"""Run git unattended: it cannot prompt, sees no provider's key, and is stopped when its time is up."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ferrule.errors import FerruleError

DETACHED: dict[str, Any] = {"start_new_session": True}
"""Without a terminal, ssh cannot ask for a passphrase, and Ctrl-C does not cut a merge short."""
if sys.platform == "win32":
    DETACHED = {"creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP}

GRACE_SECONDS = 2
CHECKOUT_SECONDS = 60

# What git, ssh, credential helpers and Python need. A key may have any name, so the rest stays behind.
_PASSED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|TE?MP|TZ|LANG|LC_\w+|\w+_PROXY|(GIT|GCM|GH|SSH|SSL|XDG|DBUS|LD|DYLD)_\w+"
    r"|GIT(HUB|LAB)_TOKEN|CURL_CA_BUNDLE|KRB5\w+|GNUPGHOME|PYTHON(PATH|HOME|USERBASE|UTF8)|DEVELOPER_DIR"
    r"|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|USER(PROFILE|NAME)|HOME(DRIVE|PATH)|(LOCAL)?APPDATA|PROGRAM\w+",
    re.IGNORECASE,
)
# Inside a git hook, these point at another repository.
_MISLEADING = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX|NAMESPACE|\w*OBJECT_DIRECTOR\w+)")
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",  # when empty, it also hides core.askPass and SSH_ASKPASS
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "LANGUAGE": "en",
}
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "credential.interactive=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "merge.autoStash=false",
    "submodule.recurse=false",
    "protocol.ext.allow=never",
)
_REFUSED = re.compile("could not read (Username|Password)|Authentication failed|Permission denied \\(|Host key")


class GitError(FerruleError):
    """A sync cannot go on. The text may quote a URL with its credentials."""


class _Failed(GitError):
    """git ran and said no."""


def environment() -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if _PASSED.fullmatch(name) and not _MISLEADING.match(name)
    }


@dataclass(frozen=True)
class Git:
    """git in one folder. `deadline` is on the clock `time.monotonic`."""

    folder: Path
    deadline: float

    def run(self, *arguments: str) -> str:
        return self._run(arguments, self.deadline - time.monotonic(), finish=False)

    def ask(self, *arguments: str) -> str:
        """The answer, or nothing if git has none."""
        try:
            return self.run(*arguments)
        except _Failed:
            return ""

    def change_files(self, *arguments: str) -> None:
        """Half a checkout would look like local changes, so it has its own time, and Ctrl-C waits for it."""
        self._run(arguments, CHECKOUT_SECONDS, finish=True)

    def _run(self, arguments: tuple[str, ...], seconds: float, *, finish: bool) -> str:
        command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
        # Files, since a shared ssh connection outlives git and would keep a pipe open.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=self.folder,
                    env=environment() | _UNATTENDED,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    **DETACHED,
                )
            except FileNotFoundError:
                raise GitError("git was not found. Install it, or set sync: false.") from None
            try:
                process.wait(seconds)
            except subprocess.TimeoutExpired:
                raise GitError(f"git {arguments[0]} took too long. Check the network and the remote.") from None
            except KeyboardInterrupt:
                if finish:
                    process.wait()
                raise
            finally:
                _stop(process)
            answer = errors if process.returncode else output
            answer.seek(0)
            text = answer.read().decode(errors="replace").strip()
        if process.returncode:
            raise _Failed(_explain(arguments[0], text))
        return text


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End git and its helpers. On SIGTERM it removes its lock files."""
    if process.poll() is not None:
        return
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
            try:
                process.wait(GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _explain(verb: str, said: str) -> str:
    lines = [line for line in said.splitlines() if line.strip() and not line.startswith("hint:")]
    cause = " ".join(re.sub("^(fatal|error): ", "", line).strip() for line in lines[:4]).rstrip(".")
    if _REFUSED.search(said):
        remedy = "ferrule never asks for a password: set up a credential helper, or an ssh key and known host."
    elif verb in ("clone", "fetch"):
        remedy = "Check the network and the URL, then run `ferrule tools sync`."
    else:
        remedy = "See `git status` there."
    return f"git {verb} failed: {cause}. {remedy}"
