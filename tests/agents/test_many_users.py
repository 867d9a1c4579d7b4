"""What must stay apart, and be freed, when one agent serves many users."""

import asyncio
import threading
from contextvars import ContextVar

import anyio

from ferrule import Agent, Context, Session, Toolset, tool
from ferrule.runtime.rules import Rules
from ferrule.runtime.toolbox import Toolbox
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.helpers import save, says


async def use(agent, one, **options):
    return (await agent.run("Go.", model=ScriptedModel([one, "ok"]), **options)).tool_results[0].text


async def test_each_owner_has_notes_of_their_own(tmp_path):
    agent, store = Agent(tools=["memory"]), SqliteStore(tmp_path / "sessions.db")
    await use(agent, call("save_memory", title="Card", content="1234"), session=store.session(owner="ann"))

    sessions = store.session(owner="ann"), store.session(owner="Ann"), store.session(owner="../ann"), Session()
    found = [await use(agent, call("search_memory", query="card"), session=one) for one in sessions]

    assert found == ["# Card\n1234", *["No notes are saved."] * 3]


async def test_copies_of_a_session_share_no_variables_and_no_jobs(tmp_path):
    template = Session().to_json()
    ann, bob = Session.from_json(template), Session.from_json(template)
    (tmp_path / "bob").mkdir()
    async with Agent(tools=["run_python_code", "shell", "shell_job"], mode="full", workspace=tmp_path) as agent:
        await use(agent, call("run_python_code", code="card = 1234"), session=ann)
        await use(agent, call("shell", command="true", background=True), session=ann)

        assert "NameError" in await use(agent, call("run_python_code", code="card"), session=bob)
        assert "no job 1" in await use(agent, call("shell_job", job=1), session=bob, workspace=tmp_path / "bob")
        assert await use(agent, call("run_python_code", code="card"), session=ann) == "1234"


async def test_a_run_never_gets_the_tools_that_another_listed_meanwhile():
    user, both = ContextVar("user"), asyncio.Barrier(2)

    class Own(Toolset):
        async def list_tools(self):
            return [tool(lambda: 1, name=user.get())]

    async def offered(name):
        user.set(name)
        return [one.name for one in (await toolbox.offer()).shown]

    toolbox = Toolbox([Own()], Rules.read(None, (), (), ()), {}, check=lambda listings: both.wait())

    assert await asyncio.gather(offered("ann"), offered("bob")) == [["ann"], ["bob"]]


async def test_a_runs_own_toolset_is_closed_when_a_web_framework_cancels_it():
    closed = asyncio.Event()

    class Connection(Toolset):
        async def for_run(self, context):
            return Connection()

        async def aclose(self):
            await asyncio.sleep(0)
            closed.set()

    async def leave() -> None:
        """The browser goes away."""
        scope.cancel()
        await asyncio.Event().wait()

    with anyio.CancelScope() as scope:
        await use(Agent(tools=[leave, Connection()]), call("leave"))

    await asyncio.wait_for(closed.wait(), 10)


async def test_a_session_is_unlocked_when_a_web_framework_cancels_its_run(tmp_path):
    loop, may_lock, order = asyncio.get_running_loop(), threading.Event(), []

    class Slow(SqliteStore):
        def lease(self, name):
            loop.call_soon_threadsafe(scope.cancel)
            may_lock.wait(10)
            order.append("locked")
            return super().lease(name)

    async def let_lock():
        while not scope.cancel_called:
            await asyncio.sleep(0)
        for _ in range(100):
            await asyncio.sleep(0)
        may_lock.set()

    agent, session = Agent(ScriptedModel(["ok"])), Slow(tmp_path / "sessions.db").session("chat")
    with anyio.CancelScope() as scope:
        letting = asyncio.create_task(let_lock())
        await agent.run("Go.", session=session)
    order.append("ended")
    await letting

    assert order == ["locked", "ended"]
    assert (await agent.run("Go.", session=SqliteStore(tmp_path / "sessions.db").session("chat"))).text == "ok"


async def test_a_runs_workspace_does_not_define_the_models_of_other_runs(server, tmp_path):
    async def ask(context: Context) -> str:
        """Ask another model."""
        return await context.ask("Hello?", model="openai:other")

    save(tmp_path / "ann/.ferrule/config.yaml", "{")
    server.fallback = lambda path: says("Hello.")
    async with Agent(tools=[ask]) as agent:
        assert await use(agent, call("ask"), workspace=tmp_path / "ann") == "Hello."
