import json

import pytest

from ferrule.support.home import home
from tests.helpers import calls, ferrule, save, says

pytestmark = pytest.mark.usefixtures("workspace")

THINKER = "---\ntoolsets: [think, nope]\nmodel: openai:own\ntemperature: 0.5\n---\nYou think."


def offered(body):
    return [tool["function"]["name"] for tool in body["tools"]]


def test_the_list_has_each_agent_and_why_one_is_broken():
    save(home() / "agents/broken.md", "---\nmode: yolo\n---\n")

    rows = {row["name"]: row for row in json.loads(ferrule("agents", "--json").stdout)}

    assert (rows["coder"]["source"], rows["coder"]["available"]) == ("built-in", True)
    assert not rows["broken"]["available"] and "line 2, mode" in rows["broken"]["reason"]


def test_the_schemas_that_are_shown_are_those_that_the_model_gets(server):
    save(home() / "agents/thinker.md", THINKER)
    flags = "--team", "reviewer", "-t", "calculate"
    server.replies += [says("ok")]

    shown = json.loads(ferrule("agents", "thinker", "--json", *flags).stdout)
    done = ferrule("run", "Go.", "-a", "thinker", "--temperature", "0", "--instructions", "Briefly.", *flags)

    (sent,) = server.bodies
    assert offered(sent) == ["think", "calculate", "list_agents", "call_agent"]
    assert [tool["parameters"] for tool in shown["tools"]] == [tool["function"]["parameters"] for tool in sent["tools"]]
    assert (shown["team"], [one["name"] for one in shown["unavailable"]]) == (["reviewer"], ["nope"])
    assert (sent["model"], sent["temperature"]) == ("own", 0) and "no toolset named 'nope'" in done.stderr
    assert sent["messages"][0]["content"].startswith("You think.\n\nBriefly.")


@pytest.mark.parametrize("command", [["run"], ["chat"]], ids=["run", "chat"])
def test_a_session_keeps_its_agent_and_its_team_in_another_folder(server, tmp_path, command):
    save(tmp_path / "thinker.md", THINKER)
    (tmp_path / "other").mkdir()
    server.fallback = lambda _: says("ok")

    ferrule("run", "Go.", "-s", "s", "-a", "thinker.md", "--team", "reviewer")
    ferrule(*command, "-s", "s", "-m", "openai:m", input="Again.\n", cwd=tmp_path / "other")

    first, second = server.bodies
    assert offered(first) == offered(second) == ["think", "list_agents", "call_agent"]
    before, after = (body["messages"][0]["content"].partition("Workspace: ")[0] for body in (first, second))
    assert after == before


@pytest.mark.parametrize("command", ["run", "chat"])
def test_a_session_keeps_its_restrictions_until_a_mode_is_given_anew(server, command):
    server.fallback = lambda _: says("ok")
    common = "-s", "s", "-m", "openai:m", "-t", "think,calculate,write_file"

    ferrule("run", "Go.", *common, "--mode", "Read-Only", "--deny", "calc*", "--ask", "think")
    done = ferrule(command, *common, input="Again.\n")
    ferrule(command, *common, "--mode", "auto", "--deny", "think", input="Write.\n")

    assert [offered(body) for body in server.bodies] == [["think"], ["think"], ["write_file"]]
    assert "This session keeps its --mode read_only --ask think --deny 'calc*'." in done.stderr


@pytest.mark.parametrize(
    ("first", "setting"), [(["--mode", "full"], ""), (["--allow", "launch"], ""), (["--mode", "auto"], "FULL")]
)
def test_a_session_goes_on_under_the_tighter_permissions(server, tmp_path, first, setting):
    source = "from ferrule import tool\n@tool(needs_approval=True)\ndef launch(): return 'launched'\n"
    common = "-s", "s", "-m", "openai:m", "-t", save(tmp_path / "launch.py", source)
    server.replies += [says("ok"), calls("launch"), says("ok")]

    ferrule("run", "Go.", *common, *first)
    ferrule("run", "Again.", *common, env={"FERRULE_MODE": setting})

    assert "did not run" in server.bodies[-1]["messages"][-1]["content"]


def test_a_lead_with_no_file_delegates_and_another_agent_replaces_its_team(server):
    ask = calls("call_agent", agent_name="reviewer", instruction="Look.")
    server.replies += [ask, says("Fine."), says("All is well."), says("ok")]

    done = ferrule("run", "Go.", "-s", "s", "-m", "openai:m", "-t", "think", "--team", "reviewer")
    ferrule("run", "Go.", "-s", "s", "-m", "openai:m", "-a", "reviewer")

    _, member, lead, replaced = server.bodies
    assert (done.stdout, lead["messages"][-1]["content"]) == ("All is well.\n", "Fine.")
    assert offered(member) == offered(replaced) == ["read_file", "list_files", "find_files", "search_files", "think"]


def test_the_skill_flag_adds_every_skill_to_an_agents_own(tmp_path):
    for name in "ab":
        save(home() / "skills" / name / "SKILL.md", "---\ndescription: Some.\n---\n")
    save(tmp_path / "one.md", "---\nskills: [a]\n---\n")

    shown = json.loads(ferrule("agents", "one.md", "-t", "skill", "--json").stdout)

    assert (shown["skills"], shown["unavailable"]) == (["a", "b"], [])


def test_a_bare_name_points_to_the_file_that_it_does_not_load(tmp_path):
    save(tmp_path / "team/adder.md", "Add.")
    save(tmp_path / "team/lead.md", "---\nteam: adder\n---\nLead.")

    shown = json.loads(ferrule("agents", "team/lead.md", "--json").stdout)

    assert shown["team"] == [] and "write adder.md" in shown["unavailable"][0]["reason"]
    assert "write lead.md" in ferrule("agents", "lead", cwd=tmp_path / "team").stderr
