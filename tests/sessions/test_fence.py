"""Who may write a session in PostgreSQL, with real processes that are paused and killed."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from ferrule import Agent, UserMessage
from ferrule.sessions import LeaseLost
from ferrule.sessions.store import SessionInUse
from ferrule.testing import ScriptedModel, call
from tests.sessions.samples import write

pytestmark = pytest.mark.real_program

_OPENING = """
import itertools, os, sys
from ferrule import UserMessage
from ferrule.sessions import LeaseLost, PostgresStore
store = PostgresStore(sys.argv[1])
"""
_WRITER = """
for name in sys.stdin:
    lease = store.fenced("job", 1).lease(name.strip())
    try:
        for position in itertools.count():
            lease.write("id", position, [UserMessage("old" * int(sys.argv[2]))], {}, durable=False)
            if not position:
                print("writing", flush=True)
    except LeaseLost:
        lease.release()
        print("refused", flush=True)
"""


@pytest.fixture
def place(postgres_url):
    return postgres_url


@pytest.fixture
def start(place):
    with ExitStack() as stack:

        def start(code, *arguments):
            command = [sys.executable, "-c", _OPENING + code, place, *map(str, arguments)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(command, text=True, bufsize=1, **pipes))
            stack.callback(process.kill)
            return process

        yield start


def once_gone(take):
    """The server needs a moment to see a connection close."""
    for _ in range(200):
        try:
            return take()
        except SessionInUse as error:
            if "another run" not in str(error):
                raise
            time.sleep(0.02)
    return take()


@pytest.mark.parametrize("size", [1, 300_000])
def test_a_writer_paused_at_any_moment_is_taken_over_and_then_refused(store, start, size):
    writer = start(_WRITER, size)
    for turn in range(12):
        writer.stdin.write(f"s{turn}\n")
        assert writer.stdout.readline() == "writing\n"
        time.sleep(turn * 0.0037)
        writer.send_signal(signal.SIGSTOP)
        os.waitpid(writer.pid, os.WUNTRACED)

        lease = store.fenced("job", 2).lease(f"s{turn}")
        before = store.read(f"s{turn}", 0).entries
        writer.send_signal(signal.SIGCONT)
        assert writer.stdout.readline() == "refused\n"
        lease.write("id", len(before), [UserMessage("new")], {}, durable=False)

        assert store.read(f"s{turn}", 0).entries == [*before, UserMessage("new")]


def test_a_writer_paused_in_the_middle_of_a_commit_holds_nothing_up(store, start):
    writer = start(_WRITER, 1)
    writer.stdin.write("s\n")
    writer.stdout.readline()
    with store.connection() as connection, connection.transaction():
        connection.execute("LOCK ferrule_entries")  # the next commit has locked its lease when it gets here
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'ferrule_entries'::regclass"
        while not connection.execute(waiting).fetchone():
            time.sleep(0.01)
        writer.send_signal(signal.SIGSTOP)
        os.waitpid(writer.pid, os.WUNTRACED)
        [(count,)] = connection.execute("SELECT count(*) FROM ferrule_entries")

    write(store.fenced("job", 2), "s", [UserMessage("new")], position=count + 1, id="id")
    writer.send_signal(signal.SIGCONT)

    assert writer.stdout.readline() == "refused\n"
    assert store.read("s", count).entries == [UserMessage("old"), UserMessage("new")]


def test_a_takeover_covers_members_and_outlasts_its_lease(store):
    old, new = store.fenced("job", 1), store.fenced("job", 2)
    leases = [old.lease("s"), old.lease("s\x1f'a'")]

    write(new, "s", [UserMessage("new")])
    write(store.fenced("another job", 1), "s", [UserMessage("next")], position=1)

    for lease in leases:
        with pytest.raises(LeaseLost):
            lease.write("id", 0, [UserMessage("old")], {}, durable=False)
    for name in ("s", "s\x1f'b'"):
        with pytest.raises(LeaseLost):
            old.lease(name)


async def test_a_run_that_was_taken_over_starts_no_call(store):
    sent = []

    def send() -> None:
        """Send it."""
        sent.append(1)

    def take_over(_):
        store.fenced("job", 2).lease("s")
        return True

    agent = Agent(ScriptedModel([call("send"), "Sent."]), tools=[send], ask=["send"], approve=take_over)
    with pytest.raises(LeaseLost):
        await agent.run("Send.", session=store.fenced("job", 1).session("s"))
    assert sent == []


@pytest.mark.parametrize(
    ("first", "second"), [((), ("job", 9)), (("job", 1), ()), (("job", 1), ("other", 2)), (("job", 1), ("job", 1))]
)
def test_all_other_leases_exclude_each_other(open_store, first, second):
    one, other = (open_store().fenced(*fence) if fence else open_store() for fence in (first, second))
    lease = one.lease("s")

    with pytest.raises(SessionInUse):
        other.lease("s")
    lease.release()
    other.lease("s")


def test_an_ordinary_lease_ends_with_its_process_though_a_forked_child_lives(store, start):
    holder = start("lease = store.lease('s')\nif not os.fork(): print(store.sessions(), flush=True)\nsys.stdin.read()")
    assert holder.stdout.readline() == "[]\n"
    with pytest.raises(SessionInUse):
        store.lease("s")

    holder.kill()

    once_gone(lambda: store.lease("s"))


def test_a_dead_workers_session_waits_for_its_job_but_not_for_ever(store, start):
    assert start("store.fenced('job', 1).lease('s')").wait() == 0
    with pytest.raises(SessionInUse, match="worker has stopped"):
        once_gone(lambda: store.lease("s"))

    with store.connection() as connection:
        connection.execute("UPDATE ferrule_leases SET touched = touched - interval '5 minutes'")
    write(store, "s", [UserMessage("mine")])

    with pytest.raises(LeaseLost):
        store.fenced("job", 2).lease("s")


def test_many_processes_create_the_store_at_once(store, start):
    code = "print(flush=True); store.lease(input()).write('id', 0, [UserMessage('a')], {}, durable=False)"
    processes = [start(code) for _ in range(6)]
    for process in processes:
        process.stdout.readline()
    for number, process in enumerate(processes):
        process.stdin.write(f"{number}\n")

    assert [process.wait() for process in processes] == [0] * 6
    assert sorted(one.name for one in store.sessions()) == list("012345")
