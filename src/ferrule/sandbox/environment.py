"""What a command gets from ferrule's own process: a few variables, and its Python."""

from __future__ import annotations

import os
import re
import site
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from ferrule.sandbox.bubblewrap import HOME, PROGRAMS
from ferrule.sandbox.layout import Layout
from ferrule.sandbox.options import Options
from ferrule.support import repositories
from ferrule.support.redaction import secrets

# Keys have too many names for a list of what to leave out.
_ALWAYS = re.compile(r"LANG|LANGUAGE|LC_[A-Z]+|TZ|USER|LOGNAME|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)")
_ONLINE = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)
_UNCONFINED = re.compile(r"HOME|TMPDIR|SHELL|XDG_\w+_(HOME|DIR)|VIRTUAL_ENV|CONDA_PREFIX|SSL_CERT_(FILE|DIR)")
_UNATTENDED = {"TERM": "dumb", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "MPLBACKEND": "Agg", "PYTHONUNBUFFERED": "1"}


def variables(options: Options, layout: Layout | None) -> dict[str, str]:
    keys, confined = secrets(), layout is not None
    chosen = {"LANG": "C.UTF-8", **_UNATTENDED, **(_git_identity(layout.top) if layout else {})}
    for name, value in os.environ.items():
        online = (options.network or not confined) and _ONLINE.fullmatch(name) and "@" not in value
        if (online or _ALWAYS.fullmatch(name) or (not confined and _UNCONFINED.fullmatch(name))) and value not in keys:
            chosen[name] = value
    own = [str(Path(sys.executable).parent)]
    if layout:
        chosen["HOME"] = HOME
        if sys.prefix == sys.base_prefix:
            own.insert(0, PROGRAMS)
        own[:0] = map(str, layout.programs)
        if site.ENABLE_USER_SITE:
            chosen["PYTHONUSERBASE"] = site.getuserbase()
    chosen["PATH"] = os.pathsep.join(dict.fromkeys([*own, *os.get_exec_path(), "/usr/bin", "/bin"]))
    return chosen | {name: os.environ[name] for name in options.variables if name in os.environ and name != "PATH"}


def _git_identity(top: Path) -> dict[str, str]:
    """`git commit` needs the user's name, which is in the home folder unless the repository has its own."""
    settings = repositories.settings(repositories.git_folder(top))
    found = [(one.name.removeprefix("user."), one.value) for one in settings if one.name in ("user.name", "user.email")]
    return {f"GIT_{role}_{key.upper()}": value for key, value in found for role in ("AUTHOR", "COMMITTER")}


@cache
def python_paths() -> tuple[Path, ...]:
    """The Python that runs ferrule, and its packages."""
    prefixes = [Path(sys.prefix), Path(sys.base_prefix), Path(sys.executable).resolve().parent.parent]
    program = Path(sys.executable)
    while program.is_symlink():
        program = Path(os.path.normpath(program.parent / program.readlink()))
        prefixes.append(program.parent.parent)
    paths = _package_folders()
    for prefix in prefixes:  # one such as ~/.local holds more than Python
        is_whole = (prefix / "pyvenv.cfg").exists() or (prefix / "conda-meta").exists()
        paths += [prefix] if is_whole else [prefix / name for name in ("bin", "lib", "lib64", "include")]
    return tuple(path for path in dict.fromkeys(paths) if path.exists())


def own_code() -> tuple[Path, ...]:
    """What runs, outside any sandbox, when ferrule is started the next time."""
    return (*python_paths(), Path(__file__).parent.parent)


@cache
def editable_paths() -> tuple[Path, ...]:
    """Source folders that were installed with `pip install -e`."""
    paths = []
    for listing in (file for folder in _package_folders() for file in folder.glob("*.pth")):
        with suppress(OSError):
            lines = listing.read_text(encoding="utf-8-sig", errors="replace").splitlines()
            paths += [Path(line) for line in lines if line.startswith("/") and line in sys.path]
    return tuple(paths)


def _package_folders() -> list[Path]:
    return [*map(Path, site.getsitepackages()), *([Path(site.getusersitepackages())] if site.ENABLE_USER_SITE else [])]
