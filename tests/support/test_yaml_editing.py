import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ferrule.support.yaml_file.editing import with_entry, without_entry

ENTRY = {"command": "uvx", "args": ["a b", "${X}", "no", "1.10"]}
LINES = "command: uvx\n@args: [a b, '${X}', 'no', '1.10']"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "s:\n  new:\n    ENTRY\n"),
        ("# only a comment", "# only a comment\ns:\n  new:\n    ENTRY"),
        ("---\na: 1\n...\n", "---\na: 1\ns:\n  new:\n    ENTRY\n...\n"),
        ("s:  # none yet\nb: 1\n", "s:  # none yet\n  new:\n    ENTRY\nb: 1\n"),
        ("S:\n  x: y # z\n\n# next\nb: 1\n", "S:\n  x: y # z\n  new:\n    ENTRY\n\n# next\nb: 1\n"),
        ("s:\n  x:\n    t: |\n      1\n\nb: 1\n", "s:\n  x:\n    t: |\n      1\n  new:\n    ENTRY\n\nb: 1\n"),
        ("a: &a u\ns:\n  x: *a\n", "a: &a u\ns:\n  x: *a\n  new:\n    ENTRY\n"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_entry_joins_its_section_and_leaves_again(before, after, newline):
    before = before.replace("\n", newline)
    after = after.replace("ENTRY", LINES.replace("@", "    ")).replace("\n", newline if "\n" in before else "\n")

    assert with_entry(before, "s", "new", ENTRY) == after
    assert without_entry(after, "s", -1) == before


TEXTS = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)
NAMES = st.text("abc", min_size=1, max_size=3)
VALUES = st.dictionaries(NAMES, TEXTS | st.lists(TEXTS, max_size=2), min_size=1, max_size=2)


@given(
    section=st.dictionaries(NAMES, VALUES, max_size=2) | st.lists(VALUES | TEXTS, max_size=2),
    value=VALUES,
    flow=st.sampled_from([True, False, None]),
    indent=st.sampled_from([2, 4]),
    is_last=st.booleans(),
)
def test_any_layout_gains_just_the_entry_and_is_restored(section, value, flow, indent, is_last):
    content = {"s": section} | ({} if is_last else {"z": 1})
    before = "# top\n" + yaml.safe_dump(content, default_flow_style=flow, indent=indent)
    is_list = isinstance(section, list)

    after = with_entry(before, "s", None if is_list else "new", value)

    assert yaml.safe_load(after) == content | {"s": [*section, value] if is_list else section | {"new": value}}
    assert without_entry(after, "s", len(section)) == before
