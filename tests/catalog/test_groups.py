import pytest

from ferrule import Agent, ConfigError, Tool
from ferrule.catalog.design import weaknesses
from ferrule.catalog.settings import load_settings
from ferrule.support.home import home
from tests.helpers import add, save


async def tools_of(name, groups):
    save(home() / "config.yaml", f"toolsets:\n  {groups}")
    async with Agent(tools=[name]) as agent:
        return [tool.name for tool in await agent.list_tools()]


@pytest.mark.parametrize(
    "groups",
    [
        "g: [read_file, 'find_*', think]",
        "g: read_file, find_*, think",
        "g: {description: Mine., tools: [read_file, 'find_*'], toolsets: [think]}",
        "g: [h, i, think]\n  h: [read_file]\n  i: [h, find_files]",
    ],
)
async def test_a_group_holds_tools_patterns_and_groups(groups, caplog):
    assert await tools_of("g", groups) == ["read_file", "find_files", "think"] and not caplog.messages


async def test_a_group_may_extend_the_toolset_whose_name_it_takes():
    assert await tools_of("think", "think: [think, calculate]") == ["think", "calculate"]


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ("g: [think, read_fil]", "line 2, toolsets.g[1]: There is no tool named 'read_fil'. Did you mean read_file?"),
        ("g: [think, 'zz*']", "No tool matches"),
        ("g: [h]\n  h: [g, think]", "g → h → g"),
    ],
)
async def test_a_wrong_member_is_reported_and_the_rest_works(groups, cause, caplog):
    assert await tools_of("g", groups) == ["think"] and cause in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("toolsets: {my group: [think]}", "only letters"),
        ("toolsets: {g: {tols: [think]}}", "Did you mean tools"),
        ("groups: {g: [think]}", "Did you mean toolsets"),
        ("tool_search: many", "such as 30, or off"),
    ],
)
def test_a_mistake_in_the_settings_names_its_remedy(text, cause):
    save(home() / "config.yaml", text)

    with pytest.raises(ConfigError, match=cause):
        load_settings()


def test_a_weak_design_gets_one_remark_of_each_kind():
    def vague(a, b: dict, c: list, exact: dict[str, int], optional: list[str] | None = None): ...

    sound = [Tool(f"add{number}", function=add) for number in range(6)]
    many, bare, loose = weaknesses([*sound, Tool(function=vague)])

    assert not list(weaknesses(sound))
    assert many.startswith("it has 7 tools") and bare.startswith("no description: vague.")
    assert loose.startswith("loose schema: vague.a has no type, vague.b takes any keys, vague.c[] has no type. ")
