import json

import pytest

from ferrule import load_agent, sandbox
from ferrule.agents.files.skill_tools import MAX_RESOURCE_SIZE
from ferrule.support.home import home, trust
from tests.helpers import save, unavailable


def skill(name, root=None):
    text = f"---\nname: {name}\ndescription: About {name}.\n---\nDo {name}."
    return save((root or home() / "skills") / name / "SKILL.md", text).parent


@pytest.fixture
def agent_with(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda keys="": load_agent(save(tmp_path / "a.md", f"---\n{keys}\n---\n"))


@pytest.mark.parametrize(
    ("keys", "seen"),
    [
        ("", {"minutes", "report-a", "local"}),
        ("skills: ['*']", {"minutes", "report-a", "local"}),
        ("skills: [minutes]", {"minutes", "local"}),
        ("skills: ['report-*']", {"report-a", "local"}),
        ("deny: ['skill*']", set()),
    ],
)
async def test_an_agent_sees_the_skills_that_it_names_and_the_workspaces(agent_with, tmp_path, keys, seen):
    folders = [skill("minutes"), skill("report-a"), skill("local", tmp_path / "skills")]
    trust(tmp_path)

    async with agent_with(keys) as agent:
        results = [await agent.call_tool("skill", {"name": folder.name}) for folder in folders]

    assert {result.text for result in results if result.ok} == {f"Do {name}." for name in seen}


async def test_an_untrusted_workspace_gives_no_skill(agent_with, tmp_path):
    skill("local", tmp_path / "skills")

    async with agent_with() as agent:
        assert not await agent.list_tools()


@pytest.mark.parametrize("relpath", ["../b/x.md", "..\\b\\x.md", "ABSOLUTE", ".env", "out.md", "hidden.md", "no.md"])
async def test_a_resource_outside_the_skill_or_hidden_in_it_is_refused(agent_with, relpath):
    folder, other = skill("a"), save(skill("b") / "x.md", "SECRET")
    (folder / "out.md").symlink_to(other)
    (folder / "hidden.md").symlink_to(save(folder / ".env", "SECRET"))

    async with agent_with() as agent:
        arguments = {"name": "a", "relpath": relpath.replace("ABSOLUTE", str(other))}
        result = await agent.call_tool("skill_resource", arguments)

    assert not result.ok and "SECRET" not in result.text


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\x89\x00", {"content_b64": "iQA="}),
        ("\ufeff你好".encode(), {"content": "你好"}),
        ("你".encode() * MAX_RESOURCE_SIZE, {"truncated": True, "content": "你" * (MAX_RESOURCE_SIZE // 3)}),
    ],
    ids=["binary", "text", "long"],
)
async def test_a_resource_is_text_or_base64_and_is_cut_between_characters(agent_with, data, expected):
    (skill("a") / "data").write_bytes(data)

    async with agent_with() as agent:
        result = await agent.call_tool("skill_resource", {"name": "a", "relpath": "data"})

    assert json.loads(result.full_text or result.text) == expected


@pytest.mark.real_program
async def test_a_script_runs_in_the_sandbox_and_cannot_change_its_skill(agent_with):
    if problem := sandbox.problem():
        unavailable(problem)
    script = save(skill("a") / "run.sh", 'echo "ran $((6 * 7))"; touch "$0.new"')

    async with agent_with("toolsets: [shell]") as agent:
        found = await agent.call_tool(
            "skill_resource", {"name": "a", "relpath": "run.sh", "include_runtime_path": True}
        )
        result = await agent.call_tool("shell", {"command": f"sh {json.loads(found.text)['runtime_path']}"})

    assert "ran 42" in result.text and not script.with_suffix(".sh.new").exists()


@pytest.mark.parametrize(("keys", "offered"), [("", False), ("skills: ['d*']", False), ("skills: [deploy]", True)])
async def test_a_skill_that_is_kept_from_models_goes_only_to_an_agent_that_names_it(agent_with, keys, offered):
    skill("diary")
    save(home() / "skills/deploy/SKILL.md", "---\ndescription: Ships.\ndisable-model-invocation: true\n---\nShip.")

    async with agent_with(keys) as agent:
        assert (await agent.call_tool("skill", {"name": "deploy"})).ok is offered
