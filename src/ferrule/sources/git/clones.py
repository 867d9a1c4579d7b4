"""Make a clone, or move one forward. Each function says what it did, and none can lose anybody's work."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from ferrule.sources.git.command import Git, GitError


def create(url: str, path: Path, ref: str | None, deadline: float) -> str:
    """Clone beside `path` and then rename, so that nobody sees half a clone or the wrong ref."""
    if path.exists() and any(path.iterdir()):
        raise GitError("it holds files but is no git clone. Move it away, then run `ferrule tools sync`.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".cloning-", dir=path.parent, ignore_cleanup_errors=True) as scratch:
        git = Git(Path(scratch, "clone"), deadline)
        Git(Path.cwd(), deadline).run("clone", "--quiet", "--origin=origin", "--", url, str(git.folder))
        if ref:
            _pin(git, "origin", ref)
        head = _head(git)
        if path.exists():
            path.rmdir()
        git.folder.rename(path)
    return f"cloned at {head}." if head else "cloned; the repository is empty."


def update(git: Git, url: str | None, ref: str | None) -> str:
    """With `url` the clone is ferrule's own, and follows the remote's default branch unless it is pinned."""
    branch = git.ask("symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")
    remote = git.ask("config", "--get", f"branch.{branch}.remote")
    if url:
        git.run("config", "--", "remote.origin.url", url)  # its token may have changed
        ref = ref or git.ask("symbolic-ref", "refs/remotes/origin/HEAD").removeprefix("refs/remotes/origin/")
    if not (ref or remote):
        return "left as it is: it is not on a branch that follows a remote."
    remote = remote or "origin"
    if git.run("status", "--porcelain", "--untracked-files=no"):
        raise GitError("not updated, since it has local changes. Commit and push them, or stash them.")
    before = _head(git)
    if ref:
        if _commit(git, f"refs/remotes/{remote}/{ref}") or not _fixed(git, ref):  # a tag or commit never moves
            _fetch(git, remote)
        _pin(git, remote, ref)
    else:
        _fetch(git, remote)
        _fast_forward(git, "@{upstream}")
    after = _head(git)
    return f"up to date at {after}." if after == before else f"updated from {before or 'nothing'} to {after}."


def _fetch(git: Git, remote: str) -> None:
    git.run("fetch", "--quiet", "--no-recurse-submodules", "--", remote)


def _pin(git: Git, remote: str, ref: str) -> None:
    branch = f"refs/remotes/{remote}/{ref}"
    if _commit(git, branch):
        if git.ask("symbolic-ref", "--quiet", "HEAD") != f"refs/heads/{ref}":
            _switch(git, *([ref] if _commit(git, f"refs/heads/{ref}") else ["--create", ref, "--track", branch]))
        _fast_forward(git, branch)
        return
    if not _fixed(git, ref):  # a plain fetch brings only what lies on a branch
        wanted = f"{ref}:refs/pinned/{ref}" if _is_hash(ref) else f"refs/tags/{ref}:refs/tags/{ref}"
        git.ask("fetch", "--quiet", "--", remote, wanted)
    if not (commit := _fixed(git, ref)):
        raise GitError(f"the remote has no branch, tag or commit {ref!r}. Correct ref in the settings.")
    if commit != _commit(git, "HEAD"):
        _switch(git, "--detach", commit)


def _switch(git: Git, *target: str) -> None:
    if _commit(git, "HEAD") and not git.run("for-each-ref", "--count=1", "--contains=HEAD"):
        raise GitError("not updated, since it has commits that are on no branch. Keep them with `git branch NAME`.")
    git.change_files("switch", "--quiet", "--no-overwrite-ignore", *target)


def _fast_forward(git: Git, upstream: str) -> None:
    if not (target := _commit(git, upstream)):
        raise GitError("its branch is not on the remote. Switch to one that is.")
    if head := _commit(git, "HEAD"):
        base = git.ask("merge-base", head, target)
        if base == target:
            return
        if base != head:
            raise GitError("not updated, since it has commits that the remote lacks. Merge or rebase them there.")
    git.change_files("merge", "--quiet", "--ff-only", "--no-squash", "--no-overwrite-ignore", target)


def _fixed(git: Git, ref: str) -> str:
    """The commit that a tag or a hash stands for, if it is here."""
    return _commit(git, f"refs/tags/{ref}") or (_commit(git, ref) if _is_hash(ref) else "")


def _is_hash(ref: str) -> bool:
    return bool(re.fullmatch("[0-9a-fA-F]{4,64}", ref))


def _commit(git: Git, name: str) -> str:
    return git.ask("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")


def _head(git: Git) -> str:
    return _commit(git, "HEAD")[:7]
