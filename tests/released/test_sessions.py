"""Sessions that format 1's release stored go on as they would have there. `record.py` shows how each began."""

import base64
import json
import shutil
import sqlite3
from contextlib import closing
from zlib import crc32

from ferrule import Agent, File
from ferrule.sessions import open_store
from tests.helpers import calls, ferrule, refuses, save, says
from tests.released.support import (
    PICTURE,
    SERVER,
    answer,
    effects,
    every_flag,
    history_in,
    instructions_in,
    notes_of,
    output_of,
    reach,
    serve,
    settings_in,
    tools_in,
)

FEW_TOOLS = {"FERRULE_TOOL_SEARCH": "3"}


def test_every_session_opens_whole(store):
    with open_store(store) as opened:
        listed = [(one.name, one.title, one.model, one.messages, one.finished) for one in opened.sessions()]
        waiting, team, long = map(opened.session, ("waiting", "team", "long"))
        found = [hit.session.name for hit in opened.search("basket")]

    assert listed[-10:] == [
        ("served", "A present.", "openai:chosen", 4, False),
        ("platform", "One.", "diary", 2, True),
        ("renewed", "Wrap the cheaper.", "openai:shop", 6, False),
        ("long", "Fill the basket.", "openai:shop", 7, False),
        ("hidden", "Hello.", "", 1, False),
        ("template", "Any tea?", "", 1, False),
        ("restricted", "Only look.", "openai:shop", 2, True),
        ("interrupted", "Ship it.", "openai:shop", 2, False),
        ("team", "Settle up.", "openai:shop", 2, False),
        ("waiting", "Buy this.", "openai:shop", 4, False),
    ]
    files = File("两盒茶\n".encode(), "text/plain", "order.txt"), File(PICTURE, "image/png", "label.png")
    assert (waiting.messages[0].files, waiting.messages[2].full_text) == (files, "tea\n" * 100)
    asked = [(one.agent, one.name, one.arguments) for one in (*waiting.questions, *team.questions)]
    assert asked == [("", "pay", {"amount": 5}), ("clerk", "pay", {"amount": 7})]
    assert (long.state, long.usage.requests, found) == ({"basket": ["tea", "cup"]}, 4, ["long"])


def test_an_approved_run_goes_on_with_every_flag(store, server, shop):
    server.replies += [calls("refund", amount=5), calls("wrap", item="tea"), says("Five."), says('{"total": 5}')]

    assert json.loads(output_of("sessions", "resume", "waiting", "--approve", cwd=shop.parent)) == {"total": 5}

    first, last = server.bodies[0], server.bodies[-1]
    assert effects() == ["paid 5", "wrapped tea"]
    assert [one["path"] for one in server.requests] == ["/shop/v1/chat/completions"] * 4
    assert settings_in(first) == {
        "model": "shop",
        "temperature": 0,
        "max_tokens": 256,
        "reasoning_effort": "low",
        "tool_choice": "auto",
        "stop": ["END"],
    }
    assert instructions_in(first) == "You serve 顾客."
    assert tools_in(first) == ["price", "catalogue", "pick", "pay", "wrap", "ship", "calculate", "read_result"]
    assert "a cost is asked for" in first["tools"][0]["function"]["description"]
    prompt, looked, cut, *rest = history_in(first)
    assert all(part in str(prompt) for part in ("Buy this.", "两盒茶", base64.b64encode(PICTURE).decode()))
    assert (looked, rest) == (("catalogue", {"lines": 100}), [("pay", {"amount": 5}), "paid 5"])
    assert '[250 characters left out. To read them: read_result(id="call_1", start=75)]' in cut
    assert history_in(last)[-2] == "Five."


def test_a_rejected_run_keeps_its_limits_and_its_ask_rule(store, server):
    server.replies += [calls("catalogue", lines=200), calls("pay", amount=6)]
    output_of("sessions", "resume", "waiting", "--reject", "Too dear.", "--ask-later", status=3)
    *_, rejected, _, cut = history_in(server.bodies[-1])
    server.replies += [calls("read_result", id="call_1", start=392), calls("price", item="tea")]

    done = ferrule("sessions", "resume", "waiting", "--approve")

    assert ("Too dear." in rejected, "[650 characters left out." in cut) == (True, True)
    assert history_in(server.bodies[-1])[-1] == "tea\ntea\n\n[End]"
    assert (done.returncode, "No answer after 6 steps" in done.stderr) == (1, True)
    assert effects() == ["paid 6", "priced tea"]


def test_a_team_member_that_waits_goes_on_in_its_own_session(store, server):
    server.replies += [says("Paid 7."), says("Settled.")]

    assert output_of("sessions", "resume", "team", "--approve") == "Settled."

    member, lead = server.bodies
    assert effects() == ["paid 7"]
    assert (instructions_in(member), instructions_in(lead)) == ("You settle bills.", "You lead the shop.")
    assert history_in(member) == ["Pay 7.", ("pay", {"amount": 7}), "paid 7"]
    assert history_in(lead) == [
        "Settle up.",
        ("call_agent", {"agent_name": "clerk", "instruction": "Pay 7."}),
        "Paid 7.",
    ]
    assert tools_in(member) == ["price", "catalogue", "pick", "pay", "refund", "wrap"]
    assert tools_in(lead) == [*tools_in(member), "list_agents", "call_agent"]


def test_a_call_that_had_started_is_not_repeated(store, server):
    server.replies += [calls("wrap", item="cup"), says("I cannot tell.")]

    assert output_of("sessions", "resume", "interrupted") == "I cannot tell."

    prompt, call, result = history_in(server.bodies[0])
    assert (prompt, call, "outcome is unknown" in result) == ("Ship it.", ("ship", {"item": "tea"}), True)
    assert effects() == ["wrapped cup"]  # unasked, as the run was in full mode


def test_a_new_prompt_keeps_the_agent_the_team_and_the_restrictions(store, server, shop):
    server.replies += [calls("pay", amount=1), calls("catalogue", lines=1), calls("price", item="tea")]

    done = ferrule("run", "-s", "restricted", "Now pay.", "-m", "openai:next", "--ask-later", cwd=shop.parent)

    first = server.bodies[0]
    assert "This session keeps its --mode read_only --ask price --deny catalogue." in done.stderr
    assert (done.returncode, len(server.bodies), list(shop.parent.rglob("effects"))) == (3, 3, [])
    assert (settings_in(first), instructions_in(first)) == ({"model": "next"}, "You lead the shop.")
    assert tools_in(first) == ["price", "list_agents", "call_agent"]
    assert history_in(first) == ["Only look.", "I will.", "Now pay."]


def test_a_compacted_run_keeps_its_summary_its_tools_and_its_state(store, server):
    server.replies += [calls("pick", item="pot"), says("Done.")]

    assert output_of("sessions", "resume", "long", env=FEW_TOOLS) == "Done."

    summary, *rest = history_in(server.bodies[-1])
    assert summary.endswith("\nTea is in the basket.\n</earlier_conversation>\n\nAdd a cup.")
    assert ("Fill the basket." in summary, "Tea. Tea." in summary) == (True, False)
    assert rest == [("pick", {"item": "cup"}), "tea, cup", ("pick", {"item": "pot"}), "tea, cup, pot"]
    assert tools_in(server.bodies[0]) == ["pick", "search_tools", "call_tool", "read_result"]


def test_steps_are_counted_from_where_they_were_renewed(store, server):
    server.replies += [calls("price", item="pot")]

    done = ferrule("sessions", "resume", "renewed", "--approve")

    assert (done.returncode, "No answer after 2 steps" in done.stderr) == (1, True)
    assert (len(server.bodies), effects()) == (1, ["wrapped cup", "priced pot"])


def test_a_run_keeps_its_dialect_and_its_template(store, server):
    call = '<tool_call>{"name": "calculate", "arguments": {"text": "6 * 7"}}</tool_call>'
    server.replies += [says(f"A sum.</think>{call}"), says("Easy.</think>42 boxes.")]

    assert output_of("sessions", "resume", "template") == "42 boxes."

    [prompt] = history_in(server.bodies[0])
    assert prompt.startswith("Shop tools: ") and prompt.strip().endswith("Customer: Any tea?")
    assert "tools" not in server.bodies[0] and "42" in history_in(server.bodies[1])[-1]


def test_a_run_goes_to_no_other_server_than_its_own(sqlite_store, server):
    hidden = ferrule("sessions", "resume", "hidden")
    unset = ferrule("sessions", "resume", "template", env={"OLLAMA_HOST": ""})

    assert (hidden.returncode, "--base-url was not stored" in hidden.stderr) == (2, True)
    assert (unset.returncode, "OLLAMA_HOST was set" in unset.stderr, server.bodies) == (2, True, [])


async def test_a_platform_gets_back_what_it_saved(store, home):
    shutil.copy("diary.py", save(home / "models/diary.py", ""))

    with open_store(store) as opened:
        async with Agent("diary", instructions="Keep a diary.", tools=["calculate"]) as agent:
            run = await agent.run("Two.", session=opened.session("platform"))

    assert run.text == "One. | Two."


def assert_the_callers_choice_held(server):
    first = server.bodies[0]
    assert (settings_in(first), tools_in(first)) == ({"model": "chosen"}, ["pay", "wrap"])
    assert history_in(first) == [
        "A present.",
        ("wrap", {"item": "tea"}),
        "wrapped tea",
        ("pay", {"amount": 9}),
        "paid 9",
    ]
    assert effects() == ["paid 9", "wrapped cup"]  # the answer to `wrap` was "always"


def test_a_servers_run_goes_on_at_the_command_line(store, server):
    server.replies += [calls("refund", amount=9), calls("wrap", item="cup"), says("Wrapped.")]

    assert output_of("sessions", "resume", "served", "--approve") == "Wrapped."

    assert_the_callers_choice_held(server)


def test_a_server_goes_on_with_its_own_run_and_refuses_a_stricter_one(store, server):
    server.replies += [calls("refund", amount=9), calls("wrap", item="cup"), says("Wrapped.")]

    with serve(*SERVER) as api:
        shown = api.get("/api/sessions/served").json()
        run = api.post("/api/runs", json={"session": "served"}).json()["id"]
        answer(api, run, "yes")
        reach(api, run, "done")
        refused = api.post("/api/runs", json={"session": "waiting"})

    assert (shown["choice"]["model"], shown["choice"]["tools"]) == ("openai:chosen", ["wrap", "pay"])
    assert_the_callers_choice_held(server)
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "other_flags")


def test_the_same_command_still_stores_the_same_note(sqlite_store, server):
    server.fallback = lambda _: refuses(400, "no")
    team = ["-m", "openai:shop", "-a", "lead.md", "--team", "clerk.md", "--ask", "pay"]
    output_of("run", "-s", "new waiting", "Hello.", *every_flag(server), status=1)
    output_of("run", "-s", "new team", "Hello.", *team, status=1)
    with serve(*SERVER) as api:
        asked = {"session": "new served", "prompt": "Hello.", "model": "openai:chosen", "tools": ["wrap", "pay"]}
        reach(api, api.post("/api/runs", json=asked).json()["id"], "failed")

    for name in ("waiting", "team", "served"):
        assert notes_of(f"new {name}")["ferrule:command"] == notes_of(name)["ferrule:command"]


def test_what_a_later_release_noted_survives_a_run(sqlite_store, server):
    command = notes_of("interrupted")["ferrule:command"]
    command = command | {"later": [1], "flags": command["flags"] | {"later_flag": "x"}}
    added = {"ferrule:command": command, "ferrule:later": {"a": [1]}, "model:later": "b", "state:later": 2}
    with closing(sqlite3.connect(sqlite_store)) as connection, connection:
        for name, value in added.items():
            body = json.dumps(value).encode()
            insert = "REPLACE INTO notes SELECT key, ?, ?, ? FROM sessions WHERE name = 'interrupted'"
            connection.execute(insert, [name.encode(), crc32(body), body])
    server.replies += [says("I cannot tell."), says("Goodbye.")]

    output_of("sessions", "resume", "interrupted")
    resumed = notes_of("interrupted")
    output_of("run", "-s", "interrupted", "Thanks.", "-m", "openai:shop", "-t", "calculate")
    continued = notes_of("interrupted")

    assert {name: resumed.get(name) for name in added} == added
    del added["ferrule:command"]  # a new prompt comes with a new command
    assert {name: continued.get(name) for name in added} == added
