import io
import re
import stat
from pathlib import Path

import openpyxl
import pytest

from ferrule import Agent, ApprovalPending, Context, File, ModelError, ModelSettings, Session
from ferrule.events import Answer
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, calls, events_of, ferrule, refuses, save, says

SALES = File(b"city,amount\n" + "Zürich,7\n".encode() * 50_000, "text/csv", "sales.csv")
NOTE = File(b"Buy milk.", "text/plain", "note.txt")
SMALL = ModelSettings(context_size=2048)

pytestmark = pytest.mark.usefixtures("workspace")


def paths_in(request):
    return re.findall(r"Tools can read the attached \S+ at (.+)", "\n".join(one.text for one in request.messages))


def read_all(request):
    return [call("read_file", path=path) for path in paths_in(request)]


def reader(*script, **options):
    return Agent(ScriptedModel(script), tools=["file_manager"], **options)


def total(context: Context, path: str) -> int:
    """Add up the amounts in a CSV file."""
    assert Path(path).read_bytes() == context.attachments[0].data
    return sum(int(line.split(b",")[1]) for line in context.attachments[0].data.splitlines()[1:])


async def test_a_large_csv_reaches_the_tool_and_fits_a_small_context():
    model = ScriptedModel([lambda request: call("total", path=paths_in(request)[0]), "Done."])

    events = await events_of(Agent(model, tools=[total], settings=SMALL), "Total?", attachments=[SALES, NOTE])

    assert [one.text for one in events if one.type == "tool_result"] == ["350000"]
    assert [one.kind for one in events if one.type == "notice"] == ["file"]
    first, second = (request.messages[0] for request in model.requests)
    assert first is second and first.files == (NOTE,) and len(first.text) < 2048
    assert f"{SALES}\ncity,amount\nZürich,7\n" in first.text and "50,001 lines" in first.text
    assert (events[-1].session.messages[0].text, events[-1].session.messages[0].files) == ("Total?", (SALES, NOTE))


@pytest.mark.parametrize(("tools", "size"), [([add], 1_000_000), ([], 190_000), ([], None)])
async def test_a_large_file_that_fits_stays_whole(tools, size):
    agent = Agent(ScriptedModel("Done."), tools=tools, settings=ModelSettings(context_size=size))

    await agent.run("Total?", attachments=[SALES])

    (request,) = agent.model.requests
    assert (request.messages[0].files, len(paths_in(request))) == ((SALES,), len(tools))


@pytest.mark.parametrize("tools", [[add], []])
async def test_a_file_that_the_provider_finds_too_long_is_cut(tools):
    def answer(request):
        size = sum(len(one.text) + sum(len(file.data) for file in one.files) for one in request.messages)
        return ModelError("too long", "overflow") if size > 8000 else "Done."

    file = File(SALES.data[:100_000], "text/csv", "sales.csv")

    events = await events_of(Agent(ScriptedModel([answer] * 3), tools=tools), "Total?", attachments=[file])

    assert events[-1].text == "Done." and [one.kind for one in events if one.type == "notice"] == ["file"]


def ocr(quelle: list[str]) -> str:
    """Liest einen Beleg."""


@pytest.mark.parametrize("tools", [[], [ocr]])
async def test_a_picture_has_a_path_if_the_agent_has_tools(tools):
    agent = Agent(ScriptedModel("Done."), tools=tools)

    await agent.run("Look.", attachments=[File(b"\x89PNG", "image/png", "a.png")])

    assert len(paths_in(agent.model.requests[0])) == len(tools)


def test_the_command_line_sends_the_same_bytes_a_turn_later_with_another_context(server, workspace):
    (workspace / "sales.csv").write_bytes(SALES.data)
    server.fallback = lambda _: refuses(404, "no list")
    flags = "run", "-m", "openai:m", "-t", "file_manager", "-s", "sums"
    server.replies += [says("Seen."), calls("read_file", path="sales.csv", offset=50_001), says("Read.")]

    ferrule(*flags, "--context-size", "4096", "--attach", "sales.csv", "Look.")
    (workspace / "sales.csv").unlink()
    ferrule(*flags, "--context-size", "900000", "Read its end.")

    first, _, last = (body["messages"] for body in server.bodies)
    assert last[1] == first[1] and len(first[1]["content"]) < 3000 and last[-1]["content"] == "Zürich,7\n"
    assert not any(workspace.iterdir())


def test_an_unrecorded_run_that_is_terminated_leaves_no_copy(server, workspace):
    save(workspace / "a.txt", "Secret.")
    save(
        workspace / "end.py", 'import os, time\ndef end():\n    "End."\n    os.kill(os.getpid(), 15)\n    time.sleep(9)'
    )
    server.replies.append(calls("end"))

    done = ferrule("run", "-m", "openai:m", "-t", "end.py", "--no-record", "--attach", "a.txt", "Go.")

    path = Path(server.bodies[0]["messages"][-1]["content"][0]["text"].split()[-2])
    assert (done.returncode, path.name, path.parent.parent.exists()) == (143, "a.txt", False)


async def test_names_stay_names_and_the_copies_are_private(workspace):
    names = [
        "../../x.txt",
        "a.txt",
        "a.txt",
        "",
        "..",
        "C:\\Users\\报 告$(id).txt",
        "a\0\n\ud800",
        "é" * 300,
        ".env",
        "NUL",
    ]
    files = [File(f"File {number}".encode(), "text/plain", name) for number, name in enumerate(names)]

    def look(request):
        paths = list(map(Path, paths_in(request)))
        (folder,) = {path.parent.parent for path in paths}
        assert not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in (folder, *paths))
        assert [path.name for path in paths[:6]] == ["x.txt", "a.txt", "a.txt", "file.txt", "file.txt", "报_告_id_.txt"]
        return read_all(request)

    agent = reader(look, "Done.")
    run = await agent.run("Read.", attachments=files)

    assert [one.text for one in run.tool_results] == [file.data.decode() for file in files]
    assert not Path(paths_in(agent.model.requests[0])[0]).parent.parent.exists() and not any(workspace.iterdir())


async def test_another_session_must_ask_and_deleting_leaves_nothing():
    seen = []

    async def meanwhile(path: str) -> str:
        """Have another owner try."""
        other = reader(call("read_file", path=path), call("read_file", path="note.txt"), "Done.")
        seen.extend((await other.run("Read.", session=store.session("s", owner="bob"))).tool_results)
        return Path(path).read_text()

    model = ScriptedModel([lambda request: call("meanwhile", path=paths_in(request)[0]), "Done."])
    with SqliteStore() as store:
        run = await Agent(model, tools=[meanwhile]).run(
            "Go.", session=store.session("s", owner="ada"), attachments=[NOTE]
        )
        folder = Path(paths_in(model.requests[0])[0]).parent.parent

        assert (run.tool_results[0].text, [one.ok for one in seen]) == ("Buy milk.", [False, False])
        assert not any(folder.iterdir())
        (folder / "left by a killed run").touch()
        assert store.delete("s", owner="ada") and not folder.exists()


async def test_the_copies_stay_out_of_a_workspace_that_holds_the_temporary_folder(workspace, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(workspace))
    agent = reader(read_all, "Done.")

    run = await agent.run("Read.", attachments=[NOTE])

    assert run.tool_results[0].text == "Buy milk."
    assert not Path(paths_in(agent.model.requests[0])[0]).is_relative_to(workspace)


async def test_a_call_that_waited_in_json_finds_its_file():
    agent, session = reader(read_all, "Done.", ask=["read_file"], approve=lambda _: Answer.LATER), Session()
    with pytest.raises(ApprovalPending):
        await agent.run("Read.", session=session, attachments=[NOTE])

    session = Session.from_json(session.to_json())
    session.answer(session.questions[0].id, True)

    assert (await agent.run(None, session=session)).tool_results[0].text == "Buy milk."


async def test_a_path_outlasts_the_summary_of_its_turn():
    def answer(request):
        return "Notes." if not request.tools else "word " * 300

    agent, session = Agent(ScriptedModel([answer] * 30), tools=[add], settings=SMALL), Session()
    for turn in range(6):
        await agent.run("Go on.", session=session, attachments=[] if turn else [NOTE])

    assert session.log.compaction.start and paths_in(agent.model.requests[-1]) == paths_in(agent.model.requests[0])


async def test_a_workbook_is_a_table_and_is_not_written_over(workspace):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Oslo", 7])
    book.save(data)
    (workspace / "sales.xlsx").write_bytes(data.getvalue())
    broken = File(data.getvalue()[:200], name="broken.xlsx")
    agent = reader(read_all, call("write_file", path="sales.xlsx", content="Oslo,8"), "Done.")

    run = await agent.run("Read.", attachments=["sales.xlsx", broken])

    assert "Oslo,7" in agent.model.requests[0].messages[0].text and "Oslo,7" in run.tool_results[0].text
    assert [one.ok for one in run.tool_results] == [True, False, False]
    assert (workspace / "sales.xlsx").read_bytes() == data.getvalue()
