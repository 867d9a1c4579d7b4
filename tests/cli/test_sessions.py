import base64
import io
import json
import os
import re
from importlib import import_module

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from ferrule import Agent, AssistantMessage, ConfigError, ToolCall, ToolResult, UserMessage
from ferrule.cli.parser import parse
from ferrule.cli.table import table
from ferrule.cli.terminal import Terminal
from ferrule.sessions import SqliteStore
from ferrule.sessions.codec import decode
from ferrule.support.home import home
from ferrule.testing import ScriptedModel
from tests.helpers import ferrule, says
from tests.sessions.samples import ENTRIES, NOTES, write

STEERING = "\x1b]0;title\x07\x9b2J\r\u202e"


def sessions(*arguments):
    """The command in this process, for speed. Returns its two outputs."""
    options, out, err = parse(["sessions", *map(str, arguments)]), io.StringIO(), io.StringIO()
    module, _, function = options.command.partition(":")
    assert getattr(import_module(f"ferrule.cli.{module}"), function)(options, Terminal(out, err)) == 0
    return out.getvalue(), err.getvalue()


def record_everywhere(text):
    entries = [
        UserMessage(text),
        AssistantMessage(text, (ToolCall("a", text, {text: text}),), text, text),
        ToolResult("a", text, True, text),
        UserMessage("The end."),
    ]
    with SqliteStore() as store:
        write(store, "odd", entries)


@pytest.fixture
def stored():
    with SqliteStore() as store:
        write(store, "picture", ENTRIES, NOTES)
        write(store, "旅行", ENTRIES[:4])


def test_a_run_is_recorded_and_a_wrong_name_gets_a_near_one(server):
    server.replies = [says("Hello.")]
    ferrule("run", "-m", "openai:m", "--session", "Holiday", "Hi.")

    shown, wrong = ferrule("sessions", "show"), ferrule("sessions", "show", "holyday")

    assert shown.stdout == "User:\n  Hi.\n\nAssistant (openai:m):\n  Hello.\n"
    assert (wrong.returncode, wrong.stderr) == (2, "ferrule: There is no session holyday. Did you mean Holiday?\n")


def test_without_a_store_nothing_is_created():
    assert "no sessions yet" in sessions()[1]
    assert sessions("--json")[0] == sessions("search", "a", "--json")[0] == "[]\n"
    for command in (["show"], ["export", "a"], ["delete", "a"]):
        with pytest.raises(ConfigError, match="no session"):
            sessions(*command)
    assert not home().exists()


def test_a_pipe_gets_one_plain_line_for_each_session(stored):
    rows = [line.split("\t") for line in sessions()[0].splitlines()]

    assert [row[:1] + row[2:] for row in rows] == [
        ["旅行", "2", "unfinished", "openai:m", "What is in 这张图?"],
        ["picture", "7", "finished", "ollama:n", "What is in 这张图?"],
    ]
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d", rows[0][1])
    [latest] = json.loads(sessions("--json", "-n", 1)[0])
    assert (latest["name"], latest["finished"], latest["usage"]["input_tokens"]) == ("旅行", False, 10)


@pytest.mark.parametrize("width", [30, 41, 80, 200])
def test_a_table_fits_and_lines_up_with_wide_letters(width):
    rows = [("旅行" * 9, "模型", "|one", "标题" * 90), ("a", "m", "|two", "short")]

    lines = table(("NAME", "MODEL", "|STATE", "TITLE"), rows, width, spare=["MODEL"]).splitlines()

    assert max(map(cell_len, lines)) == width
    assert len({cell_len(line.partition("|")[0]) for line in lines}) == 1
    assert ("MODEL" in lines[0]) == (width >= 80)


def test_show_prints_calls_results_and_files(stored):
    out, err = sessions("show", "picture")

    for part in ("[图.png: image/png, 264 bytes]", "→ send()", "✓ look: row 0 [cut]", "✗ send: It failed.", "ferrule:"):
        assert part in out
    assert err == "37 tokens in, 12 out. Cost: unknown.\n"
    assert "resume" in sessions("show", "旅行")[1]


def test_search_names_the_sessions_and_says_when_there_are_more(stored):
    [hit] = json.loads(sessions("search", "ROW", "1999", "--json")[0])

    assert (hit["name"], hit["excerpt"][:11]) == ("picture", "row 0 row 1")
    assert "For more" in sessions("-n", 1, "search", "这张")[1]
    assert sessions("search", "absent") == ("", "No message holds all of these words.\n")


@pytest.mark.parametrize("command", ["", "--json", "show", "search odd", "export", "export --format jsonl"])
def test_control_sequences_are_spelled_out(command):
    record_everywhere(f"odd {STEERING}")

    out, _ = sessions(*command.split())

    assert "title" in out
    assert not set(out) & set("\x1b\x07\x9b\r\u202e")


@pytest.mark.parametrize(
    "text", ["```", "a\n````\n# b", "~~~\nopen", "<!--", "<script>a()</script>", "![a](http://a/b)", "a\r# b", "a\n==="]
)
def test_no_text_breaks_out_of_its_place_in_markdown(text):
    record_everywhere(text)

    tokens = MarkdownIt().parse(sessions("export")[0])

    headings = [one.tag for one in tokens if one.type == "heading_open" and not one.level]
    assert headings == ["h1", "h2", "h2", "h3", "h3", "h2"]
    kinds = {one.type for token in tokens for one in (token, *(token.children or ()))}
    assert not kinds & {"html_block", "html_inline", "image"}
    assert text.replace("\r", "\\r") + "\n" in [one.content for one in tokens if one.type == "fence"]


def test_json_lines_hold_everything(stored, tmp_path):
    sessions("export", "picture", "-o", tmp_path / "all.JSONL")

    head, *records = map(json.loads, (tmp_path / "all.JSONL").read_text(encoding="utf-8").splitlines())

    assert (head["name"], head["notes"]) == ("picture", {key: json.loads(text) for key, text in NOTES.items()})
    records[5]["full_text"] = base64.b64encode(records[5]["full_text"].encode()).decode()
    assert decode([json.dumps(record).encode() for record in records], base64.b64decode) == ENTRIES
    assert os.name == "nt" or (tmp_path / "all.JSONL").stat().st_mode & 0o777 == 0o600


def test_an_export_does_not_replace_the_store(stored, tmp_path):
    for target in (home() / "sessions.db", tmp_path / "no folder" / "a.md"):
        with pytest.raises(ConfigError, match="Name another file"):
            sessions("export", "-o", target)

    assert "row 1999" in sessions("export", "picture")[0]


@pytest.mark.parametrize("name", ["out.md", "out.jsonl"])
def test_an_export_replaces_only_an_earlier_one_of_the_same_session(tmp_path, name):
    def talk(text):
        with SqliteStore() as store:
            (session := store.session("talk")).state["last"] = text
            Agent(ScriptedModel([text])).run_sync("Go on.", session=session)
        sessions("export", "talk", "-o", tmp_path / name)
        return (tmp_path / name).read_text()

    talk("First.")
    mine = talk("Second.") + "My remark.\n"
    (tmp_path / name).write_text(mine)

    assert "Second." in mine
    with pytest.raises(ConfigError, match="add --force"):
        talk("Third.")
    assert (tmp_path / name).read_text() == mine
    sessions("export", "talk", "-o", tmp_path / name, "--force")
    assert "Third." in (tmp_path / name).read_text()


def test_one_wrong_name_stops_the_whole_deletion(stored):
    with pytest.raises(ConfigError, match=r"Did you mean picture\? Nothing was deleted"):
        sessions("delete", "旅行", "pic")

    assert sessions("delete", "旅行", "picture")[1] == "Deleted 旅行.\nDeleted picture.\n"
    assert sessions()[0] == ""
