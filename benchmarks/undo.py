"""What undo's snapshot costs after a small change, beside `git status` on the same files. Exits 1 on a miss."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ferrule.undo.store import file_for, opened
from ferrule.undo.watches import catch_up

SIZES, FILES_IN_A_FOLDER, ROUNDS = (2_000, 20_000), 10, 21
MOST_TIMES_GIT, MOST_GROWTH = 3, 12


def git(folder: Path, *arguments: str) -> None:
    identity = "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def checkout(folder: Path, files: int) -> None:
    """Packed, as a clone is."""
    for number in range(files):
        package = number // FILES_IN_A_FOLDER
        path = folder / f"part{package // 40}" / f"package{package}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"value_{number}_{line} = {number * line}\n" for line in range(100)))
    for command in ("init -q", "add .", "-c gc.auto=0 commit -qm first", "gc -q"):
        git(folder, *command.split())
    time.sleep(1.1)  # git reads a file again if it is as new as the index
    git(folder, "status")


def snapshot(folder: Path) -> None:
    with opened(folder) as store:
        catch_up(store, [store.root], has_limits=True)


def measure(folder: Path, files: int) -> tuple[float, float]:
    """The median seconds of a snapshot, and of `git status`. The two take turns."""
    checkout(folder, files)
    start = time.perf_counter()
    snapshot(folder)
    first, own, theirs = time.perf_counter() - start, [], []
    for round in range(ROUNDS):
        (folder / "part0" / "package0" / "module0.py").write_text(f"changed = {round}\n")
        for times, work in ((own, lambda: snapshot(folder)), (theirs, lambda: git(folder, "status"))):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    medians = statistics.median(own), statistics.median(theirs)
    megabytes = file_for(folder).stat().st_size / 1e6
    print(f"{files:,} files: a snapshot {medians[0] * 1e3:.0f} ms, git status {medians[1] * 1e3:.0f} ms;", end=" ")
    print(f"the first snapshot {first:.1f} s and {megabytes:.0f} MB")
    return medians


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FERRULE_HOME"] = f"{scratch}/home"
        (small, _), (large, status) = (measure(Path(scratch, str(files)).resolve(), files) for files in SIZES)
    print(f"A snapshot costs {large / status:.2f} times git status (at most {MOST_TIMES_GIT}).")
    print(f"Ten times the files cost {large / small:.1f} times as much (at most {MOST_GROWTH}).")
    return int(large / status > MOST_TIMES_GIT or large / small > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
