from dataclasses import replace

from ferrule import Agent, Session
from ferrule.agents.choice import Choice
from ferrule.agents.hosting import Host
from ferrule.agents.jobs import lost_restrictions
from ferrule.agents.spec import RunSpec, Submission
from ferrule.catalog.settings import load_settings
from ferrule.runtime.rules import Rules
from ferrule.testing import ScriptedModel


def test_a_spec_comes_back_from_its_session_as_it_was():
    spec = RunSpec(
        agent="tidy",
        team=("a", "b"),
        tools=("shell",),
        use_when=(("shell", "always"),),
        rules=Rules("auto", ("a",), ("b",), ("c",)),
        limits={"max_steps": 3, "tool_timeout": 1.5},
        settings={"temperature": 0, "repair": False},
        only_tools=(),
        choice=Choice("tidy", "", ()),
        submission=Submission("127.0.0.1:1", "queue", Rules(deny=("c",))),
    )

    spec.keep_in(session := Session())

    assert RunSpec.kept_in(session) == spec


async def test_a_url_with_a_key_is_not_stored_and_is_still_the_same_tool_to_its_server():
    spec = RunSpec(tools=("http://127.0.0.1:1/openapi.json?key=hunter2",))

    def host(spec):
        return Host(load_settings(), Agent(ScriptedModel([])), {}, spec)

    spec.keep_in(session := Session())

    assert "hunter2" not in str(session.log.run_state.command)
    assert await lost_restrictions(host(spec), session, Choice()) == []
    assert await lost_restrictions(host(replace(spec, tools=("shell",))), session, Choice()) == ["tools"]
