"""Scenes with several processes. They run in this script, which warms up once and then forks."""

import asyncio
import json
import os
import random
import resource
import select
import signal
import sqlite3
import sys
import tempfile
import threading
import traceback
from itertools import count, repeat
from pathlib import Path

from ferrule import Agent, Context, Limits, StoreError, UserMessage, tool
from ferrule.models import RawCall
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.helpers import assert_every_call_is_answered
from tests.sessions.samples import write

PLAN = [["pay", "look", "mail"], ["look"], ["pay"], ["mail", "missing", "look", "pay"]]


def start(function, *arguments):
    if pid := os.fork():
        return pid
    try:
        function(*arguments)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def status(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def finish(function, *arguments):
    assert status(start(function, *arguments)) == 0


def ask(store, name, script="Hello.", tools=()):
    return asyncio.run(Agent(ScriptedModel(script), tools=tools).run("Hi.", session=store.session(name)))


def refusal(function, *arguments):
    try:
        function(*arguments)
    except StoreError as error:
        return str(error)
    return ""


class Errand:
    """A run of several steps that logs what its tools did and what its events reported."""

    def __init__(self):
        self.agent = self.build_agent()

    def begin_in(self, folder):
        folder.mkdir()
        self.path, self.log = folder / "sessions.db", folder / "log"
        self.log.touch()

    def note(self, *facts):
        descriptor = os.open(self.log, os.O_WRONLY | os.O_APPEND)
        os.write(descriptor, json.dumps(facts).encode() + b"\n")
        os.close(descriptor)

    def noted(self, kind):
        return [rest for first, *rest in map(json.loads, self.log.read_text().splitlines()) if first == kind]

    def messages(self):
        with SqliteStore(self.path) as store:
            return store.session("errand").messages

    def build_agent(self):
        def pay(id: str) -> str:
            self.note("ran", id)
            return f"paid {id}"

        async def mail(id: str, context: Context) -> str:
            await asyncio.sleep(0)
            self.note("ran", id)
            context.state[id] = "sent"
            await asyncio.sleep(0.001)
            return f"mailed {id}"

        def look(id: str) -> str:
            self.note("ran", id)
            return id * 100

        def reply(request):
            step = sum(message.role == "assistant" for message in request.messages)
            if step == len(PLAN):
                return "Done."
            return [RawCall(name, {"id": f"{name}{step}"}, f"{name}{step}") for name in PLAN[step]]

        tools = [pay, mail, tool(look, read_only=True)]
        return Agent(ScriptedModel(repeat(reply)), tools=tools, limits=Limits(max_result_chars=400))

    async def go(self):
        session = SqliteStore(self.path).session("errand")
        async for event in self.agent.stream(None if session.messages else "Go.", session=session):
            if event.type in ("tool_call", "tool_result", "done"):
                self.note("event", event.type, getattr(event, "id", ""), getattr(event, "text", ""))

    def run(self, at_moment=None):
        """A moment is just before or after a statement to the database, a line to the log or a turn of the loop."""

        def watch(frame, event, function):
            if event in ("c_call", "c_return") and function.__name__ in ("execute", "write", "poll", "control"):
                owner = function.__self__
                at_moment(isinstance(owner, sqlite3.Connection) and owner.in_transaction)

        if at_moment:
            threading.setprofile(watch)
            sys.setprofile(watch)
        asyncio.run(self.go())
        sys.setprofile(None)

    def kill(self, moment, *, from_outside):
        """From outside, the signal arrives a little later, wherever the run is by then: inside a commit, say."""
        (heard, shout), moments = os.pipe(), count()

        def at_moment(in_transaction):
            if next(moments) == moment:
                self.note("killed", in_transaction)
                os.write(shout, b"!") if from_outside else os.kill(os.getpid(), signal.SIGKILL)

        pid = start(self.run, at_moment)
        os.close(shout)
        if os.read(heard, 1):
            os.kill(pid, signal.SIGKILL)
        os.close(heard)
        ended = status(pid)
        assert ended in (0, -signal.SIGKILL)
        return ended != 0

    def check(self):
        """What must hold after any kill. Returns the messages, and how often each call has run."""
        messages, ran = self.messages(), [id for [id] in self.noted("ran")]
        stored = {("tool_call", one.id, "") for message in messages for one in getattr(message, "calls", ())}
        stored |= {("tool_result", message.id, message.text) for message in messages if message.role == "tool"}
        stored |= {("done", "", message.text) for message in messages[-1:]}
        assert set(map(tuple, self.noted("event"))) <= stored, "a reported message was lost"
        assert all(ran.count(id) == 1 for id in ran if not id.startswith("look")), f"a side effect came twice: {ran}"
        return messages, ran


def check_the_end(errand, earlier):
    messages, ran = errand.check()
    assert_every_call_is_answered(messages)
    assert (len(messages), messages[-1].text) == (2 + len(PLAN) + sum(map(len, PLAN)), "Done.")
    for had, had_run in earlier:
        assert [message for message in messages if message in had] == list(had), "the history changed"
        assert all(ran.count(one.id) == had_run.count(one.id) for one in had if one.role == "tool"), "it ran again"
    results = [message for message in messages if message.role == "tool" and message.name != "missing"]
    for result in results:
        assert result.id in ran if result.ok else result.name != "look" and "outcome is unknown" in result.text
    with SqliteStore(errand.path) as store:
        assert set(store.session("errand").state) >= {one.id for one in results if one.ok and one.name == "mail"}
        assert [(one.messages, one.finished) for one in store.sessions()] == [(len(messages), True)]
    return any(not result.ok for result in results), len(ran) > len(set(ran))


def kills(folder):
    errand = Errand()
    errand.begin_in(folder / "warm")
    errand.run()
    errand.begin_in(folder / "whole")
    finish(errand.run, lambda _: errand.note("moment"))
    chance, moments = random.Random(5), len(errand.noted("moment"))
    tally = dict.fromkeys(["runs", "resumes", "in a transaction", "unknown", "read again"], 0)
    for moment in chance.sample(range(moments), moments):
        errand.begin_in(folder / str(moment))
        tally["runs"] += errand.kill(moment, from_outside=chance.random() < 0.3)
        earlier = [errand.check()]
        if chance.random() < 0.3:
            tally["resumes"] += errand.kill(chance.randrange(80), from_outside=False)
            earlier.append(errand.check())
        errand.run()
        unknown, read_again = check_the_end(errand, earlier)
        tally["in a transaction"] += [True] in errand.noted("killed")
        tally["unknown"] += unknown
        tally["read again"] += read_again
        if tally["runs"] == 100:
            break
    assert tally["runs"] == 100, tally
    assert all(tally.values()), tally
    print(moments, tally)


def one_writer(folder):
    """The lock holds while its process lives, though a tool forks; and it goes with it, though the fork lives on."""
    store, (heard, shout), (wait, dismiss) = SqliteStore(folder / "sessions.db"), os.pipe(), os.pipe()

    def linger():
        os.close(dismiss)
        os.write(shout, b"!")
        os.read(wait, 1)

    async def daemonise() -> None:
        finish(lambda: None)
        write(SqliteStore(store.path), "another", [UserMessage("a lock on the same file comes and goes")])
        start(linger)
        await asyncio.sleep(60)

    pid = start(ask, store, "shared", [call("daemonise")], [daemonise])
    try:
        assert select.select([heard], [], [], 30)[0]
        assert "shared is in use" in refusal(ask, store, "shared")
        assert "shared is in use" in refusal(store.delete, "shared")
    finally:
        os.kill(pid, signal.SIGKILL)
        status(pid)
    assert "outcome is unknown" in ask(store, "shared").messages[2].text


def many_writers(folder):
    for attempt in range(3):
        store, (gate, open_gate) = SqliteStore(folder / str(attempt) / "new" / "sessions.db"), os.pipe()

        def work(name, store=store, gate=gate):
            os.read(gate, 1)
            for position in range(10):
                write(store, name, [UserMessage(name)], position=position)
                assert store.sessions()
                if position % 3 == 0:
                    store.close()

        pids = [start(work, name) for name in "abcdefgh"]
        os.write(open_gate, b"!" * 8)
        assert list(map(status, pids)) == [0] * 8
        assert {one.name: one.messages for one in store.sessions()} == dict.fromkeys("abcdefgh", 10)


def forked_store(folder):
    """The parent's close must not take the log from under the child, and its lease must not pass to the child."""
    store, (heard, shout), (wait, go_on) = SqliteStore(folder / "sessions.db"), os.pipe(), os.pipe()
    lease = store.lease("parent")
    lease.write("id", 0, [UserMessage("a")], {}, durable=False)

    def child():
        write(store, "child", [UserMessage("b")])
        os.write(shout, b"!")
        os.read(wait, 1)
        write(store, "child", [UserMessage("c")], position=1)
        assert refusal(lambda: lease.write("id", 2, [UserMessage("stolen")], {}, durable=False))
        lease.release()
        assert "in use" in refusal(store.lease, "parent")

    pid = start(child)
    assert select.select([heard], [], [], 30)[0]
    lease.write("id", 1, [UserMessage("d")], {}, durable=False)
    store.close()
    os.write(go_on, b"!")
    assert status(pid) == 0
    assert [(one.name, one.messages) for one in store.sessions()] == [("child", 2), ("parent", 2)]


def full_disk(folder):
    store, effects = SqliteStore(folder / "sessions.db"), []
    write(store, "old", [UserMessage("a")])
    store.close()
    before, (_, most) = store.path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)

    def pay(note: str) -> None:
        effects.append(note)

    for room in (0, 40_000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, most))
        said = refusal(write, store, "new", [UserMessage("x" * 500_000)])
        store.close()
        assert str(store.path) in said, said
        assert "Free some space" in said, said
        assert store.path.read_bytes() == before

    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, most))
    agent = Agent(ScriptedModel([call("pay", note="x" * 500_000), "Done."]), tools=[pay])
    session = store.session("new")
    assert "Free some space" in refusal(asyncio.run, agent.run("Pay.", session=session))
    assert effects == []

    resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    assert asyncio.run(agent.resume(session)).text == "Done."
    assert store.session("new").messages == session.messages


def read_only(_):
    def attempt():
        if os.getuid() == 0:  # root may write anywhere
            os.setuid(65534)
        with tempfile.TemporaryDirectory() as folder, SqliteStore(Path(folder, "sessions.db")) as store:
            write(store, "old", [UserMessage("a")])
            store.close()
            before = store.path.read_bytes()
            for locked, mode in ((Path(folder), 0o700), (store.path, 0o600)):
                locked.chmod(mode & ~0o200)
                said = refusal(write, store, "new", [UserMessage("b")])
                assert str(store.path) in said, said
                assert "writable" in said, said
                assert [one.name for one in store.sessions()] == ["old"]
                assert store.path.read_bytes() == before
                locked.chmod(mode)
            write(store, "new", [UserMessage("b")])

    finish(attempt)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
