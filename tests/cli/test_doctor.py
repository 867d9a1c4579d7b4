import json

import pytest

from ferrule.support.home import home
from tests.helpers import Reply, ferrule, save

MODELS = Reply([b'{"data": [{"id": "m"}]}'])


def doctor(server, tmp_path, **options):
    server.fallback = lambda _: MODELS
    return ferrule("doctor", "-m", "openai:m", cwd=tmp_path, **options)


def test_a_weak_design_and_a_missing_sandbox_are_remarks(server, tmp_path):
    save(home() / "tools/weak.py", "from ferrule import tool\n@tool\ndef vague(x): ...")
    save(home() / "config.yaml", "toolsets: {big: [file_manager, think]}")
    save(home() / "skills/minutes/SKILL.md", "---\nname: other\ndescription: Minutes.\n---\n")
    save(home() / "agents/slip.md", "---\ntolsets: [web]\n---\n")

    done = doctor(server, tmp_path, env={"PATH": str(tmp_path)})

    assert done.returncode == 0, done.stdout
    for line in ["! weak: no description: vague", "! weak: loose schema: vague.x", "! big: it has 7 tools"]:
        assert line in done.stdout
    for line in [
        "✓ skills: minutes\n",
        "after its folder",
        "reviewer, slip, structure_explorer\n",
        "Did you mean toolsets?",
        "! sandbox: ",
    ]:
        assert line in done.stdout


def test_a_broken_agent_or_skill_is_a_fault(server, tmp_path):
    save(home() / "skills/bare/SKILL.md", "---\nname: bare\n---\n")
    save(home() / "agents/broken.md", "No front matter.")

    done = doctor(server, tmp_path)

    skill, agent = (line for line in done.stdout.splitlines() if line.startswith("✗"))
    assert done.returncode == 1 and "has no description" in skill and "has no front matter" in agent


@pytest.mark.parametrize(
    ("model", "entry", "line"),
    [
        ("openai:m", {"shutdown_date": "2999-01-14"}, "! model: openai:m is due to be shut down on 2999-01-14."),
        ("openai:m", {"shutdown_date": "2020-01-14"}, "✗ model: openai:m was shut down on 2020-01-14."),
        (
            "anthropic:m",
            {"retires_at": "2020-01-22T00:00:00Z", "lifecycle": "deprecated"},
            "! model: anthropic:m is due to be shut down on 2020-01-22.",
        ),
    ],
)
def test_the_day_of_a_shutdown_is_shown(server, tmp_path, model, entry, line):
    listed = {"data": [{"id": "old", "shutdown_date": "2001-01-01"}, {"id": "m", **entry}]}
    server.fallback = lambda _: Reply([json.dumps(listed).encode()])

    done = ferrule("doctor", "-m", model, "-t", "calculate", "--base-url", server.url, cwd=tmp_path)

    assert line in done.stdout and "2001" not in done.stdout
    assert done.returncode == line.startswith("✗")


def test_each_model_of_a_list_is_named_and_optional_tools_share_a_line(server, tmp_path):
    server.fallback = lambda _: Reply([b'{"data": [{"id": "a"}, {"id": "b"}]}'])

    done = ferrule("doctor", "-m", "openai:a,openai:b,openai:c", "-t", "wolfram", cwd=tmp_path)

    assert "✗ model: openai:c failed. " in done.stdout and done.stdout.count("not tried") == 1
    [optional] = (line for line in done.stdout.splitlines() if "amap_weather" in line)
    assert optional.startswith("! not set up: ") and "sql" in optional and "WOLFRAM_APPID" in done.stdout
