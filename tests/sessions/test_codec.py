from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule import AssistantMessage, File, ToolCall, ToolResult, Usage, UserMessage
from ferrule.sessions.codec import decode, encode
from ferrule.sessions.entries import Compaction, Started


def tuples(items):
    return st.lists(items, max_size=2).map(tuple)


text = st.lists(st.sampled_from(["a", "中", "😀", "\ud83d", "\ude00", "\0", '"', "\\", "\n"]), max_size=5).map("".join)
number = st.integers(-(10**40), 10**40)
leaf = st.none() | st.booleans() | number | st.floats() | text
mapping = st.dictionaries(text, leaf | st.lists(leaf, max_size=2), max_size=2)
usage = st.builds(Usage, number, number, number, number)
files = tuples(st.builds(File, st.binary(max_size=4), text, text))
calls = tuples(st.builds(ToolCall, text, text, mapping, tuples(text), st.none() | text, st.none() | mapping))
entry = st.one_of(
    st.builds(UserMessage, text, files, st.booleans()),
    st.builds(AssistantMessage, text, calls, text, text, usage, st.none() | mapping),
    st.builds(ToolResult, text, text, st.booleans(), text, files, st.floats(0, 1e9), st.none() | text),
    st.builds(Started, text),
    st.builds(Compaction, number, text, tuples(st.tuples(number, number)), usage),
)


def exactly(value):
    """Unlike ==, this tells 1 from 1.0 and True, and takes NaN for itself."""
    if hasattr(value, "__dataclass_fields__"):
        return type(value), [exactly(getattr(value, name)) for name in value.__dataclass_fields__]
    return tuple(map(exactly, value)) if isinstance(value, tuple) else ascii(value)


@settings(max_examples=100)
@given(entry)
def test_any_entry_comes_back_exactly(entry):
    [back] = decode([encode(entry, bytes.hex)], bytes.fromhex)

    assert exactly(back) == exactly(entry)


def test_missing_fields_take_their_defaults_and_unknown_ones_are_ignored():
    bodies = [b'{"kind":"assistant"}', b'{"kind":"user","text":"a","added_later":1}', b'{"kind":"compaction"}']

    assert decode(bodies, bytes.fromhex) == [AssistantMessage(), UserMessage("a"), Compaction()]
