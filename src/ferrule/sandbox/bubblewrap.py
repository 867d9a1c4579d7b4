"""bubblewrap's command line, and whether it works here."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ferrule.sandbox.options import Options

HOME = "/tmp/.home"
PROGRAMS = "/run/ferrule"
"""Holds `python`, for a Python that has no such name of its own."""

_ETC = (
    "alternatives ca-certificates crypto-policies fonts group host.conf hosts ld.so.cache ld.so.conf ld.so.conf.d "
    "localtime magic matplotlibrc mime.types nsswitch.conf os-release passwd pki/ca-trust pki/tls/cert.pem "
    "pki/tls/certs protocols R resolv.conf services ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo texmf timezone"
)
_GIT = f"{HOME}/.config/git.bash"
_ISOLATION = "--unshare-all --unshare-user --disable-userns --die-with-parent --new-session --cap-drop ALL"
# Limits are set inside, where the count of processes starts at none.
_PRELUDE = f'ulimit $1 && printf %s "$2" > ~/.config/git/ignore && shift 2 && BASH_ENV={_GIT} exec "$@"'
_INSTALL = "Install bubblewrap 0.8 or newer, such as with `apt install bubblewrap` or `dnf install bubblewrap`."
_ALLOW = (
    "It needs user namespaces: on Ubuntu 24.04 and later give bwrap an AppArmor profile that allows them, "
    "and in a container allow them in its security options."
)


class Access(Enum):
    WRITE = "write"
    READ = "read"
    HIDDEN = "hidden"


class Probe(NamedTuple):
    program: str = ""
    problem: str | None = None


@cache
def probe() -> Probe:
    if sys.platform != "linux":
        return Probe(problem="The sandbox needs Linux. Run ferrule in a Linux virtual machine or in WSL 2 to have one.")
    if not (program := shutil.which("bwrap")):
        return Probe(problem=f"bwrap is not on PATH. {_INSTALL}")
    program = os.path.realpath(program)
    command = wrap(program, ["true"], Path("/"), dict.fromkeys(system_paths(), Access.READ), Options(), {}, "")
    try:
        environment = {"HOME": HOME, "PATH": os.defpath}
        tried = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        return Probe(problem=f"{program} does not run ({getattr(error, 'strerror', 'it hangs')}). {_INSTALL}")
    if not tried.returncode:
        return Probe(program)
    said = " ".join(tried.stderr.decode(errors="replace").split())[:300] or f"exit status {tried.returncode}"
    remedy = _INSTALL if "Unknown option" in said else "Install bash." if "execvp" in said else _ALLOW
    return Probe(problem=f"bubblewrap does not work here ({said}). {remedy}")


def system_paths() -> list[Path]:
    """Programs and libraries. Of /etc only what they need, since root could read its keys."""
    folders = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu")
    etc = Path("/etc")
    paths = [*map(Path, folders), *(etc / name for name in _ETC.split()), *etc.glob("java*"), *etc.glob("python3*")]
    return [path for path in paths if os.access(path, os.F_OK)]


def wrap(
    program: str,
    command: Sequence[str],
    folder: Path,
    mounts: Mapping[Path, Access],
    options: Options,
    links: Mapping[Path, Path],
    ignored: str,
) -> list[str]:
    """The command that runs `command` in `folder`, and sees only `mounts` and `links`. `ignored` is for git."""
    size = str(options.memory // 2)
    steps = [
        (Path("/proc"), ["--proc", "/proc"]),
        (Path("/dev"), ["--dev", "/dev", "--size", size, "--tmpfs", "/dev/shm"]),
        (Path("/tmp"), ["--size", size, "--tmpfs", "/tmp"]),
    ]
    sealed = ["/proc", "/dev"]  # root could write to /proc/sys
    on_the_way = {parent for path in mounts for parent in path.parents}
    for path, access in mounts.items():
        if access is not Access.HIDDEN:
            steps.append((path, ["--bind-try" if access is Access.WRITE else "--ro-bind-try", str(path), str(path)]))
        elif os.path.isdir(path):  # noqa: PTH112 (this one does not raise)
            # git takes the files of an empty folder for deleted, but not those of one that it cannot enter.
            is_shut = path.is_relative_to(folder) and path not in on_the_way
            steps.append((path, ["--perms", "0000" if is_shut else "0755", "--tmpfs", str(path)]))
            sealed.append(str(path))
        else:
            steps.append((path, ["--ro-bind", os.devnull, str(path)]))
    for link, target in links.items():
        around = next((mounts[at] for at in link.parents if at in mounts), Access.HIDDEN)
        if around is Access.HIDDEN and link not in mounts and link not in on_the_way:
            steps.append((link, ["--symlink", str(target), str(link)]))
    line = [program, *_ISOLATION.split(), *(["--share-net"] if options.network else [])]
    line += [word for _, step in sorted(steps, key=lambda step: len(step[0].parts)) for word in step]
    line += ["--dir", f"{HOME}/.config/git", "--ro-bind", str(Path(__file__).with_name("git.bash")), _GIT]
    if not any(Path(PROGRAMS).is_relative_to(path) for path in mounts):
        line += ["--symlink", sys.executable, f"{PROGRAMS}/python"]
    line += [word for path in (*sealed, "/") for word in ("--remount-ro", path)]
    prelude = [bash(), "--norc", "-c", _PRELUDE, "sandbox", _limits(options), ignored]
    return [*line, "--chdir", str(folder), "--", *prelude, *command]


def _limits(options: Options) -> str:
    import resource

    def at_most(kind: int, wanted: int) -> int:
        hard = resource.getrlimit(kind)[1]
        return wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)

    limits = f"-c 0 -d {at_most(resource.RLIMIT_DATA, options.memory) // 1024}"
    # Older kernels count all of the user's processes. There, and for root, the guard's count is the only limit.
    if [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]:
        limits += f" -u {at_most(resource.RLIMIT_NPROC, options.processes + 8)}"
    return limits


def bash() -> str:
    """The system's own, where there is one: a folder on PATH may be the workspace's."""
    return shutil.which("bash", path=os.defpath) or "bash"
