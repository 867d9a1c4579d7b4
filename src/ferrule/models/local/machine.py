"""How much of this machine a model can have. A container may be given less than the machine shows."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

ENGINES_CHOICE = -1
"""One thread for each physical core, leaving out the slow cores of a processor that has two kinds."""
MOST_THREADS = 16
"""Past this, writing waits for the memory and not for the cores."""

_SYS = Path("/sys")


def thread_count() -> int:
    """The engine's own choice, unless this process may not use every core, which the engine does not notice."""
    if not hasattr(os, "sched_getaffinity"):
        return ENGINES_CHOICE
    cpus = os.sched_getaffinity(0)
    # Two threads on one core share its vector units, and only wait for each other.
    cores = len({_setting(f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu for cpu in cpus})
    count = min(cores, _cpu_quota() or cores, MOST_THREADS)
    return ENGINES_CHOICE if count == cores and len(cpus) == os.cpu_count() else count


def memory(total: int) -> int:
    """The machine's `total` in bytes, or the container's share of it."""
    limit = _setting("fs/cgroup/memory.max") or _setting("fs/cgroup/memory/memory.limit_in_bytes")
    return min(total, int(limit)) if limit.isdigit() else total


def free_space(folder: Path) -> int:
    return shutil.disk_usage(next(one for one in (folder, *folder.absolute().parents) if one.exists())).free


def _cpu_quota() -> int | None:
    older = [_setting(f"fs/cgroup/cpu/cpu.cfs_{name}_us") for name in ("quota", "period")]
    quota, period = _setting("fs/cgroup/cpu.max").split() or older
    return max(1, int(quota) // int(period)) if quota.isdigit() else None


def _setting(name: str) -> str:
    with suppress(OSError):
        return (_SYS / name).read_text().strip()
    return ""
