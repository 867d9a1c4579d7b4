import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule import ConfigError, Tool, Toolset
from ferrule.runtime.rules import Rules

R = Rules.read
TOOLS = [
    Tool(name, "", function=lambda: None, read_only=name == "look", needs_approval=name == "pay")
    for name in ("look", "write", "pay")
]
OWNER = Toolset("shop", TOOLS)
patterns = st.lists(st.sampled_from(["look", "write", "pay", "shop", "*"]), max_size=2)
rules = st.builds(R, st.sampled_from([None, "read_only", "auto", "full"]), patterns, patterns, patterns)


def freedom(rules, tool):
    return 0 if rules.refusal(tool, OWNER) else 1 if rules.question(tool, OWNER) else 2


def test_rules_are_read_as_users_write_them():
    assert R("Read-Only", "A, b", ["c", "C"], ["d,e"]) == Rules("read_only", ("a", "b"), ("c",), ("d", "e"))
    with pytest.raises(ConfigError, match="Use read_only, auto or full"):
        R("safe")


@pytest.mark.parametrize(
    ("flags", "settings", "merged"),
    [
        (R(), R("read_only"), R("read_only")),
        (R("full"), R("read_only"), R("full")),
        (R(None, "a", "b", "c"), R(None, "x", "y", "z"), R(None, "x,a", "y,b", "z,c")),
    ],
)
def test_the_users_word_replaces_the_mode_and_adds_patterns(flags, settings, merged):
    assert flags.over(settings) == merged


def test_a_settings_file_replaces_only_what_is_allowed():
    assert R(None, "a", "b", "c").over(R(None, "x", "y", "z"), replaces_allow=True) == R(None, "a", "y,b", "z,c")


@pytest.mark.parametrize(
    ("lead", "member", "mode"),
    [
        (None, None, None),
        (None, "full", "auto"),
        ("full", None, "full"),
        ("full", "auto", "auto"),
        ("auto", "read_only", "read_only"),
        ("read_only", "full", "read_only"),
    ],
)
def test_a_restriction_takes_the_tighter_mode(lead, member, mode):
    assert R(lead).restricted_by(R(member)).mode == mode


@given(rules, rules)
def test_a_restriction_never_lets_more_run(own, other):
    restricted = own.restricted_by(other)

    assert all(freedom(restricted, tool) <= freedom(own, tool) for tool in TOOLS)
    assert all(restricted.refusal(tool, OWNER) for tool in TOOLS if other.refusal(tool, OWNER))


@pytest.mark.parametrize(
    ("now", "earlier", "lost"),
    [
        (R(), R("read_only", "a", "b", "c"), R("read_only", (), "b", "c")),
        (R(), R("auto"), R("auto")),  # with no mode of their own, these may run under a full one
        (R(), R("full"), R()),
        (R("read_only", deny="c"), R("auto", deny="c,d"), R(deny="d")),
    ],
)
def test_what_a_later_run_would_lose(now, earlier, lost):
    assert now.lost(earlier) == lost


@given(rules, rules)
def test_nothing_is_lost_once_it_is_kept(now, earlier):
    kept = now.keeping(earlier)

    assert kept.lost(earlier) == kept.lost(now) == R()
    assert kept.allow == now.allow
