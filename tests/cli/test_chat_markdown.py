"""Markdown that arrives in pieces."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.cli.chat.markdown import parse, render
from ferrule.cli.chat.rows import styled, wrap
from ferrule.cli.chat.stream import MAX_TAIL_CHARS, MarkdownStream
from ferrule.cli.terminal import harmless

BLOCKS = [
    "# Title",
    "Title\n===",
    "Some **bold** words, and 一些中文，足够长到需要换行的一句话。\nA second line.",
    "- one\n- two\n  - deep\n\n  more\n- three",
    "9. nine\n1. ten\n   - deep\n1. eleven",
    '```python\ndef f():\n    """a\n\n    b"""\n\n\n```',
    "~~~\n```\n~~~",
    "```\n```",
    "> quoted\n> - item",
    "| a | b |\n|---|--:|\n| 1 | 2 |\n| 3 | 4 |",
    "    indented\n\n    code",
    "---",
    "<div>raw</div>\r\nline",
]


def streamed(source, step, width=30):
    stream, rows = MarkdownStream(), []
    for start in range(0, len(source), step):
        stream.add(source[start : start + step])
        rows += stream.settle(width)
    return [row.plain for row in rows], [row.plain for row in stream.finish(width)]


def shown(source, width=80):
    return "\n".join(row.plain for row in render(parse(harmless(source)), width))


@settings(max_examples=50)
@given(st.lists(st.sampled_from(BLOCKS), max_size=4), st.sampled_from(["\n", "\n\n"]), st.integers(1, 40))
def test_pieces_give_the_same_rows_as_the_whole(blocks, between, step):
    source = between.join(blocks)
    early, late = streamed(source, step)

    assert "\n".join(early + late) == shown(source, 30)


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        ("", "W" + "x" * 38 + " "),
        ("", "W" + "字" * 39),
        ("", "> W" + "x" * 60 + "\n"),
        ("```\n", "W" + "x" * 39),
        ("| a |\n|-|\n", "| W" + "x" * 60 + " |\n"),
    ],
)
def test_one_huge_block_is_not_held_back_and_loses_nothing(start, unit):
    count = 5 * MAX_TAIL_CHARS // len(unit)
    early, late = streamed(start + unit * count, 3000, 80)

    assert "".join(early).count("W") > count / 2
    assert "".join(early + late).count("W") == count


@pytest.mark.parametrize(
    "text",
    ["<script>alert(1)</script>", "List<int> a <b> c", "<!-- note -->", "[bold red]x[/]", "[1]: http://a.example"],
)
def test_html_and_markup_stay_text(text):
    assert shown(text) == text


def test_a_link_shows_where_it_leads():
    assert (
        shown("[bank](http://a.example) ![cat](c.png) <http://b.example>")
        == "bank (http://a.example) cat (c.png) http://b.example"
    )


@pytest.mark.parametrize("control", ["\x1b", "\x9b", "\r", "&#27;", "&#x9d;", "&#13;", "&#x202e;", "%1B", "%C2%9B"])
@pytest.mark.parametrize("place", ["a{}b", "`a{}b`", "[a](http://a/{}b)", "<http://a/{}>", "```{}\nx", "|a{}b|\n|-|"])
def test_no_spelling_of_a_control_character_survives(control, place):
    early, late = streamed(place.format(control), 1)

    assert late
    assert "".join(early + late).isprintable()


def test_chinese_fills_its_rows_and_keeps_its_punctuation():
    assert shown("用 ferrule 连接任何工具，**注意：**任何模型。", 20) == "用 ferrule 连接任何\n工具，注意：任何模\n型。"


def test_a_table_too_wide_for_columns_becomes_records():
    assert shown("|a|b|c|\n|-|-|-|\n|1|2|3|", 20) == "a: 1\nb: 2\nc: 3"


@given(st.text("ab 字，（\n", max_size=60), st.integers(2, 12))
def test_wrapping_fits_and_loses_nothing(text, width):
    rows = wrap(styled(text), width)

    assert all(row.cell_len <= width for row in rows)
    assert "".join(row.plain for row in rows).replace(" ", "") == "".join(text.split())


@pytest.mark.parametrize("source", ["2*3*4 = 24", "(a+b)*c*(d)", "call __init__ first", "2**3**4"])
def test_code_that_looks_like_emphasis_keeps_its_marks(source):
    assert [row.plain for row in render(parse(f"*So* **it** is: {source}"), 80)] == [f"So it is: {source}"]
