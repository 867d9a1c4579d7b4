import pytest

from ferrule import Agent, Answer, ApprovalPending, Tool
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.helpers import events_of


def weather(city: str, days: int = 1) -> str:
    """Forecast rain and sunshine."""
    return f"{city}: {days!r} wet days"


def invoice(customer: str) -> str:
    """Send a bill."""
    return f"billed {customer}"


TOOLS = [*(Tool(f"filler{n}", f"Does chore {n}.", function=lambda: "") for n in range(40)), weather, invoice]


def names(request):
    return [tool.name for tool in request.tools]


async def test_a_list_is_sent_whole_unless_search_is_asked_for():
    for options in ({}, {"tool_search": 42}, {"tool_search": 0}):
        model = ScriptedModel(["ok"])
        await Agent(model, tools=TOOLS, **options).run("Go.")
        assert len(model.requests[0].tools) == 42


async def test_the_file_and_shell_tools_stay_listed(tmp_path):
    model = ScriptedModel(["ok"])

    await Agent(model, tools=[*TOOLS, "file_manager", "shell"], tool_search=30, workspace=tmp_path).run("Will it rain?")

    files = ["read_file", "write_file", "edit_file", "list_files", "find_files", "search_files"]
    assert names(model.requests[0]) == ["weather", "search_tools", "call_tool", *files, "shell"]


async def test_the_model_finds_and_calls_a_hidden_tool_and_its_list_stays_the_same(tmp_path):
    wrapped = call("call_tool", name="weather", arguments='{"city": "Oslo", "days": "2"}')
    model = ScriptedModel([call("search_tools", query="rain forecast"), wrapped, "ok", "ok"])
    agent = Agent(model, tools=TOOLS, tool_search=30)
    with SqliteStore(tmp_path / "s.db") as store:
        events = await events_of(agent, "Send Ada her bill.", session=store.session("a"))
        await agent.run("Will it rain?", session=store.session("a"))

    found, made = (event for event in events if event.type == "tool_result")
    assert names(model.requests[0])[0] == "invoice" and names(model.requests[0])[-2:] == ["search_tools", "call_tool"]
    assert all(names(request) == names(model.requests[0]) for request in model.requests)
    assert found.text.startswith('{"name": "weather"') and (made.name, made.text) == ("weather", "Oslo: 2 wet days")
    assert model.requests[2].messages[-2].calls[0].name == "call_tool"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("weather", "a deny rule forbids it"),
        ("invoice", "customer: missing"),
        ("nothing", "There is no tool named"),
        ("call_tool", "did not run"),
    ],
)
async def test_the_inner_call_is_the_one_that_is_judged(name, text):
    model = ScriptedModel([[call("search_tools", query="rain forecast"), call("call_tool", name=name)], "ok"])

    found, made = (await Agent(model, tools=TOOLS, tool_search=30, deny=["weather"]).run("Go.")).tool_results

    assert "Forecast" not in found.text and not made.ok and text in made.text


async def test_a_question_names_the_inner_tool_also_after_a_wait():
    model = ScriptedModel([call("call_tool", name="invoice", arguments={"customer": "Ada"}), "ok"])
    agent = Agent(model, tools=TOOLS, tool_search=30, ask=["invoice"], approve=lambda _: Answer.LATER)
    with pytest.raises(ApprovalPending, match="approval of invoice") as caught:
        await agent.run("Go.")
    session = caught.value.session
    session.answer(session.questions[0].id, True)

    assert (await agent.resume(session)).tool_results[0].text == "billed Ada"
