import os

import pytest

from ferrule.models.local import machine
from tests.helpers import save


@pytest.fixture
def system(tmp_path, monkeypatch):
    def describe(cores, threads_each=1, allowed=None, **files):
        cpus = range(cores * threads_each)
        for cpu in cpus:
            save(tmp_path / f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", f"{cpu % cores}\n")
        for name, text in files.items():
            save(tmp_path / "fs/cgroup" / name, f"{text}\n")
        monkeypatch.setattr(os, "cpu_count", lambda: len(cpus))
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(allowed or cpus), raising=False)

    monkeypatch.setattr(machine, "_SYS", tmp_path)
    return describe


@pytest.mark.parametrize(
    ("facts", "threads"),
    [
        ({"cores": 2}, machine.ENGINES_CHOICE),
        ({"cores": 8, "threads_each": 2, "cpu.max": "max 100000"}, machine.ENGINES_CHOICE),
        ({"cores": 8, "threads_each": 2, "allowed": [0, 1, 8, 9]}, 2),
        ({"cores": 8, "allowed": [0, 1, 2]}, 3),
        ({"cores": 8, "cpu.max": "250000 100000"}, 2),
        ({"cores": 8, "cpu.max": "50000 100000"}, 1),
        ({"cores": 8, "cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000}, 4),
        ({"cores": 8, "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, machine.ENGINES_CHOICE),
        ({"cores": 64}, 16),
    ],
)
def test_there_is_a_thread_for_each_core_that_may_be_used(system, facts, threads):
    system(**facts)

    assert machine.thread_count() == threads


@pytest.mark.parametrize(
    ("files", "size"),
    [({}, 800), ({"memory.max": "max"}, 800), ({"memory.max": 300}, 300), ({"memory/memory.limit_in_bytes": 900}, 800)],
)
def test_a_containers_memory_counts_where_it_is_less(system, files, size):
    system(1, **files)

    assert machine.memory(800) == size
