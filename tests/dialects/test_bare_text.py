"""Calls of a tool that takes one bare text, as Codex's `apply_patch` does."""

import json

import pytest

from ferrule import Tool
from ferrule.dialects import ReplyReader, read_reply

PATCH = '*** Begin Patch\n+if a < b: print("</function> &amp;")\n+<br/>\n*** End Patch'
TAGGED = f"<tool_call>\n<function=apply_patch>\n{PATCH}\n</function>\n</tool_call>"


def taking_text(name, bare_parameter="input"):
    schema = {"properties": {"input": "string"}, "required": ["input"], "additionalProperties": False}
    tool = Tool(name, "", schema, dict)
    tool.bare_parameter = bare_parameter
    return tool


TOOLS = [taking_text("apply_patch"), taking_text("run_sql"), taking_text("plain", None)]


def as_json(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


@pytest.mark.parametrize(
    "written",
    [
        TAGGED,
        f"I'll patch it.\n<function=apply_patch>{PATCH}</function>",
        f'<invoke name="apply_patch">{PATCH}</invoke>',
        f'<function name="apply_patch">{PATCH}</function>',
        as_json("apply_patch", patch=PATCH),
        as_json("apply_patch", content=PATCH),
        as_json("run_sql", sql=PATCH),
        json.dumps({"name": "apply_patch", "patch": PATCH}),
        f"<function=apply_patch>\n<parameter=patch>\n{PATCH}\n</parameter>\n</function>",
    ],
)
def test_the_text_lands_unchanged_and_is_never_shown(written):
    reader = ReplyReader(TOOLS)
    shown = [event for character in written for event in reader.feed(character)]

    assert [call.arguments for call in reader.finish().calls] == [{"input": PATCH}]
    assert "".join(event.text for event in shown).strip() in ("", "I'll patch it.")


@pytest.mark.parametrize(
    "written",
    [
        TAGGED.partition("*** End")[0],
        f'<invoke name="apply_patch">{PATCH.partition("*** End")[0]}',
        TAGGED.replace(PATCH, f"patch: {PATCH}"),
        TAGGED.replace(PATCH, f"Here:\n<parameter=input>\n{PATCH}\n</parameter>"),
        f"<function=apply_patch>\n*** Begin\n{TAGGED}",
        as_json("apply_patch", path="a.txt"),
        as_json("apply_patch", patch=PATCH, text="Fix it"),
        as_json("plain", text=PATCH),
    ],
)
def test_nothing_is_guessed(written):
    reply = read_reply(written, TOOLS)

    assert reply.problems and not reply.calls


def test_a_closing_tag_at_the_token_limit_may_be_part_of_the_text():
    assert not read_reply(TAGGED.partition(" &amp;")[0], TOOLS, cut_off=True).calls


def test_a_sentence_about_the_tags_stays_text():
    written = "Write <function=apply_patch> before the text, and end the whole of it with </function>"

    assert read_reply(written, TOOLS).text == written
