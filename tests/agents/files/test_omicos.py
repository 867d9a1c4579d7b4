"""OmicOS's agents and skills work unchanged."""

import json
import shutil
from pathlib import Path

import pytest

from ferrule import load_agent
from ferrule.support.home import trust
from ferrule.testing import ScriptedModel, call
from tests.helpers import events_of, save

SAMPLES = Path(__file__).with_name("omicos")
READING = {"read_file", "list_files", "find_files", "search_files", "skill", "skill_resource"}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    trust(tmp_path)


def offered(request):
    return {tool.name for tool in request.tools}


async def test_a_lead_delegates_and_has_no_file_tools(tmp_path):
    save(tmp_path / "samples.csv", "sample_id\ns1\n")
    ask = call("call_agent", agent_name="table_checker", instruction="Check samples.csv")
    model = ScriptedModel([ask, call("file_manager__read", path="samples.csv"), "sheet is clean", "ready"])

    async with load_agent("lab_lead", model=model, team=["table_checker"]) as lead:
        events = await events_of(lead)

    first, member = model.requests[:2]
    body = (SAMPLES / "agents/lab_lead.md").read_text(encoding="utf-8").split("---\n", 2)[2].strip()
    assert "\n---\n" in body and '{"ready": true}' in body and body in first.instructions
    assert "table_checker" in first.instructions.replace(body, "") and "负责" not in first.instructions
    assert offered(first) == {
        *("update_plan", "think", "web_search", "web_fetch"),
        *("skill", "skill_resource", "call_agent", "list_agents"),
    }
    assert "Never change the file" in member.instructions and "lab team" not in member.instructions
    read, answer = (event for event in events if event.type == "tool_result")
    assert (read.agent, read.name, read.ok) == ("table_checker", "read_file", True) and "s1" in read.text
    assert answer.text == "sheet is clean"


async def test_a_lead_alone_cannot_delegate():
    async with load_agent("lab_lead") as lead:
        assert "call_agent" not in [tool.name for tool in await lead.list_tools()]


async def test_an_unknown_toolset_and_skill_are_reported_and_the_rest_works(caplog):
    async with load_agent("table_checker") as agent:
        names = {tool.name for tool in await agent.list_tools()}

    assert names == READING | {"write_file", "edit_file", "run_python_code", "shell"}
    toolset, skill = caplog.messages
    assert "line 11" in toolset and "no toolset named 'omicverse_lookup'" in toolset
    assert "line 14" in skill and "no skill named 'not-installed-here'" in skill


@pytest.mark.parametrize("mode", ["read_only", "readonly", "read-only"])
async def test_read_only_mode_offers_nothing_that_writes_or_runs(mode):
    async with load_agent("table_checker", mode=mode) as agent:
        assert {tool.name for tool in await agent.list_tools()} == READING


async def test_a_skill_is_loaded_only_when_the_model_asks():
    rules, outside = "references/rules.md", "../../agents/lab_lead.md"
    resources = [call("skill_resource", name="table-audit", relpath=path) for path in (rules, outside)]
    model = ScriptedModel([call("skill", name="table-audit"), *resources, "done"])

    async with load_agent("table_checker", model=model) as agent:
        body, inside, refused = (event for event in await events_of(agent) if event.type == "tool_result")

    prompt = model.requests[0].instructions
    assert "table-audit: Audit a CSV sample sheet" in prompt and "Report each" not in prompt and "检查" not in prompt
    assert body.text.startswith("# Table audit") and "Report each" in body.text and "tier" not in body.text
    assert json.loads(inside.text) == {"content": (SAMPLES / "skills/table-audit" / rules).read_text()}
    assert not refused.ok and "lab team" not in refused.text


@pytest.mark.parametrize(
    ("variable", "below"), [("OMICOS_TEMPLATES_DIR", "agents"), ("OMICOS_LOCAL_HOME", "cloud-agents/agents")]
)
def test_variables_name_other_folders(tmp_path, monkeypatch, variable, below):
    save(tmp_path / "elsewhere" / below / "far.md", "---\ndescription: Found.\n---\n")
    monkeypatch.setenv(variable, str(tmp_path / "elsewhere"))

    assert load_agent("far").description == "Found."
