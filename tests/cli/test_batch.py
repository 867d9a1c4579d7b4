import json
import os
import signal
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from ferrule import ConfigError
from ferrule.cli.batch.prompts import read_prompts
from ferrule.cli.batch.results import open_results
from ferrule.cli.batch.review import Review, review
from ferrule.support import tables
from tests.helpers import calls, ferrule, refuses, save, says

BATCH = "batch", "in.jsonl", "-o", "out.jsonl", "-m", "openai:m", "-t", "pay.py", "--concurrency", "1"
PAY = '''
import os, time

def pay(who: str) -> str:
    """Pay someone."""
    with open("paid", "a") as file:
        file.write(who)
    while os.path.exists(f"hold-{who}"):
        time.sleep(0.02)
    return "paid"
'''


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "pay.py", PAY)
    return tmp_path


def write_prompts(folder, *ids):
    return save(folder / "in.jsonl", "".join(json.dumps({"id": id, "prompt": f"Do {id}."}) + "\n" for id in ids))


def results(folder):
    return [json.loads(line) for line in (folder / "out.jsonl").read_text(encoding="utf-8").splitlines()]


def test_a_failed_prompt_is_resumed_last_and_its_line_is_replaced(server, folder):
    write_prompts(folder, "a", 7)
    server.replies += [calls("pay", who="a"), refuses(400, "bad luck"), says("七\u2028")]

    first = ferrule(*BATCH)

    assert (first.returncode, first.stdout) == (1, "")
    assert first.stderr == "1 of 2 done, 1 failed. Run the same command again for the rest.\n"
    assert "bad luck" in results(folder)[0]["error"]
    assert not (folder / os.environ["FERRULE_HOME"] / "sessions.db").exists()

    write_prompts(folder, "a", "7", "new")
    server.replies += [says("New."), says("Paid.")]

    assert ferrule(*BATCH).returncode == 0
    assert results(folder) == [
        {"id": 7, "text": "七\u2028"},
        {"id": "new", "text": "New."},
        {"id": "a", "text": "Paid."},
    ]
    assert server.bodies[-1]["messages"][-1]["content"] == "paid"
    assert (folder / "paid").read_text() == "a"
    assert not (folder / "out.jsonl.state").exists()


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
@pytest.mark.parametrize(("stop", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_stopped_batch_goes_on_without_repeating_a_call(server, folder, stop, status):
    write_prompts(folder, "a", "b")
    save(folder / "hold-b", "")
    paid = save(folder / "paid", "")
    server.replies += [calls("pay", who="a"), says("A."), calls("pay", who="b"), says("B.")]
    with subprocess.Popen([sys.executable, "-m", "ferrule", *BATCH]) as batch:
        try:
            deadline = time.monotonic() + 30
            while paid.read_text() != "ab":
                assert time.monotonic() < deadline
                time.sleep(0.02)
            with pytest.raises(ConfigError, match="Another batch is writing"):
                open_results(folder / "out.jsonl", folder / "in.jsonl", "here").__enter__()
        finally:
            batch.send_signal(getattr(signal, stop))
    assert batch.returncode == status
    with (folder / "out.jsonl").open("ab") as file:
        file.write('{"id": "b", "text": "七'.encode()[:-1])

    assert ferrule(*BATCH).stderr == "2 of 2 done.\n"
    assert results(folder) == [{"id": "a", "text": "A."}, {"id": "b", "text": "B."}]
    assert paid.read_text() == "ab"
    assert [message["role"] for message in server.bodies[-1]["messages"]] == ["system", "user", "assistant", "tool"]


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (400, 20)])
def test_a_fault_that_fails_every_prompt_stops_the_batch(server, folder, status, requests):
    write_prompts(folder, *range(50))
    server.fallback = lambda path: refuses(status, "not sk-a-very-secret-key")

    done = ferrule(*BATCH, env={"OPENAI_API_KEY": "sk-a-very-secret-key"})

    assert (done.returncode, len(server.bodies), len(results(folder))) == (1, requests, requests)
    assert "Stopped" in done.stderr
    assert "very-secret" not in done.stderr + str(results(folder))


def test_a_call_that_needs_approval_fails_its_prompt_until_it_is_allowed(server, folder):
    write_prompts(folder, "a")
    server.replies += [calls("pay", who="a"), says("Paid.")]

    assert ferrule(*BATCH, "--ask", "pay").returncode == 1
    assert "cannot ask for approval of pay" in results(folder)[0]["error"]
    assert not (folder / "paid").exists()

    assert ferrule(*BATCH, "--allow", "pay").returncode == 0
    assert (folder / "paid").read_text() == "a"


def test_a_terminal_shows_a_bar_and_the_runs_overlap(server, folder):
    pexpect = pytest.importorskip("pexpect", exc_type=ImportError)
    write_prompts(folder, "a", "b", "c")
    hold = save(folder / "hold-x", "")
    server.replies += [calls("pay", who="x"), says("Quick."), says("Quick."), says("Slow.")]
    with pexpect.spawn(
        sys.executable, ["-m", "ferrule", *BATCH[:-1], "2"], env=os.environ | {"TERM": "xterm"}
    ) as batch:
        batch.expect("2/3")
        hold.unlink()
        batch.expect("3 of 3 done")


def test_every_bad_line_is_named_before_anything_runs(server, folder):
    lines = [
        '{"id": 1, "prompt": "x"}',
        "",
        '{"id": "1", "prompt": "y"}',
        '{"prompt": "x"}',
        '{"id": 2, "prompt": " "}',
    ]
    lines += ['{"id": 1.5, "prompt": "x"}', "[1]", '{"id": 3', '{"id": 4, "ID": 5, "prompt": "x"}']
    save(folder / "in.jsonl", "\n".join(lines))

    done = ferrule(*BATCH)

    assert (done.returncode, server.bodies, list(folder.glob("out*"))) == (2, [], [])
    assert done.stderr.splitlines()[1:] == [
        "Line 3: the id '1' is also on line 1.",
        "Line 4: no id.",
        "Line 5: no prompt.",
        "Line 6: the id must be text or a whole number.",
        "Line 7: not an object.",
        "Line 8: not JSON (Expecting ',' delimiter, column 9).",
        "Line 9: more than one id.",
    ]


def test_input_is_read_as_people_save_it(folder):
    saved = '\ufeff{"ID": 0, "Prompt ": "a\u2028\tb", "more": {"id": 2}}\r\n \r\n\ufeff{"prompt": "c", "id": "x"}'
    (folder / "in.jsonl").write_bytes(saved.encode())

    with read_prompts(folder / "in.jsonl") as prompts:
        assert list(prompts) == [(0, "a\u2028\tb"), ("x", "c")]


@pytest.mark.parametrize(
    "content", ["My notes", '{"id": "a", "prompt": "x"}\n', '{"id": 1, "te\n{"id": 2, "text": ""}\n']
)
def test_a_file_that_holds_something_else_is_left_alone(folder, content):
    output = save(folder / "out.jsonl", content)

    with pytest.raises(ConfigError, match=r"Line 1 of .* is not a batch's result"):
        open_results(output, write_prompts(folder, "a"), "here").__enter__()
    assert output.read_text() == content
    assert not (folder / "out.jsonl.state").exists()


@pytest.mark.parametrize("ids", [("a", "a"), ("a", "doc")])
def test_data_that_is_shaped_like_results_is_left_alone_unless_the_user_insists(server, folder, ids):
    content = "".join(json.dumps({"id": id, "text": "mine"}) + "\n" for id in ids)
    output = save(folder / "out.jsonl", content)
    write_prompts(folder, "a", "b")
    server.replies.append(says("B."))

    assert "add --append" in ferrule(*BATCH).stderr
    assert output.read_text() == content
    assert ferrule(*BATCH, "--append").returncode == 0
    assert results(folder)[-1] == {"id": "b", "text": "B."}


def test_a_finished_output_takes_another_input_but_other_data_at_its_path_does_not(folder):
    source, output = write_prompts(folder), folder / "out.jsonl"
    with open_results(output, source, "here", {"a"}) as first:
        first.add("a", "text", "A.")

    with open_results(output, source, "here", {"b"}) as second:
        assert second.answered == {"a": True}
    save(output, '{"id": "a", "text": "mine"}\n')
    with pytest.raises(ConfigError, match="is not in the input"):
        open_results(output, source, "here", {"b"}).__enter__()


def test_the_output_is_never_the_input(folder):
    source = write_prompts(folder, "a")
    os.link(source, folder / "link")

    for output in (source, folder / "link"):
        with pytest.raises(ConfigError, match="is the input"):
            open_results(output, source, "here").__enter__()


def test_a_batch_stays_where_it_began_until_its_output_is_deleted(folder):
    source, output = write_prompts(folder, "a"), folder / "out.jsonl"
    with open_results(output, source, "here") as first:
        first.has_unfinished_runs = True

    with pytest.raises(ConfigError, match="began here"):
        open_results(output, source, "there").__enter__()
    output.unlink()
    with open_results(output, source, "there") as second:
        assert second.batch != first.batch


@given(text=st.text(st.characters(exclude_categories=["Cs"]), max_size=8), cut=st.integers(1, 60))
def test_an_output_cut_anywhere_keeps_its_whole_lines(tmp_path_factory, text, cut):
    folder = tmp_path_factory.mktemp("cut")
    whole = json.dumps({"id": "a", "text": text}, ensure_ascii=False).encode() + b"\n"
    last = whole.replace(b'"a"', b'"b"', 1)
    (folder / "out").write_bytes(whole + last[:cut])
    is_whole = cut >= len(last) - 1

    with open_results(folder / "out", save(folder / "in", ""), "here") as found:
        assert found.answered == {"a": True} | ({"b": True} if is_whole else {})
    assert (folder / "out").read_bytes() == whole + (last if is_whole else b"")


def test_a_changed_prompt_is_asked_again_and_other_options_wait_for_a_choice(server, folder):
    write_prompts(folder, "a", "b")
    server.replies += [says("A."), says("B."), says("New."), says("Un."), says("Deux.")]
    ferrule(*BATCH)
    save(folder / "in.jsonl", (folder / "in.jsonl").read_text().replace("Do a.", "Do more."))

    assert ferrule(*BATCH, "--max-tokens", "99").returncode == 0
    assert results(folder) == [{"id": "b", "text": "B."}, {"id": "a", "text": "New."}]
    assert (folder / "out.jsonl.replaced").read_text() == '{"id": "a", "text": "A."}\n'

    refused = ferrule(*BATCH, "--instructions", "In French.")
    assert (refused.returncode, len(server.bodies)) == (2, 3)
    assert "2 of the answers in out.jsonl came from other options (instructions)" in refused.stderr
    assert ferrule(*BATCH, "--instructions", "In French.", "--old-answers", "redo").returncode == 0
    assert [row["text"] for row in results(folder)] == ["Un.", "Deux."]


def test_answers_without_a_record_are_kept_and_named_until_the_user_decides(folder):
    source, output = write_prompts(folder, "a"), save(folder / "out.jsonl", '{"id": "a", "text": "A."}\n')

    def found(choice=None):
        with read_prompts(source) as prompts, open_results(output, source, "here", prompts.lines) as old:
            return review(prompts, old, "model=1", choice)

    assert found() == found() == Review(unchecked=1)
    assert found("redo") == Review({"a"})
    assert found("keep") == found() == Review()
    save(source, '{"id": "a", "prompt": "Other."}')
    assert found("keep") == Review({"a"})


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_a_cut_off_answer_is_not_done_and_its_calls_are_not_repeated(server, folder, reason):
    write_prompts(folder, "a")
    server.replies += [calls("pay", who="a"), says("I have", finish=reason), says("I have paid.")]

    first = ferrule(*BATCH)
    assert (first.returncode, list(results(folder)[0])) == (1, ["id", "error", "partial"])
    assert "0 of 1 done, 1 cut off." in first.stderr

    assert ferrule(*BATCH).returncode == 0
    assert (results(folder), (folder / "paid").read_text()) == ([{"id": "a", "text": "I have paid."}], "a")


def test_a_csv_output_runs_no_formula_and_goes_on_after_the_user_saved_it(server, folder):
    save(folder / "in.csv", "Questions;\n ID ;Prompt\n007;=Add 1,5\n8;Two\n9;Three\n")
    command = "batch", "in.csv", "-o", "out.csv", *BATCH[4:]
    server.replies += [says("=1+1"), refuses(400, "no"), says("-3"), says("- a\n- b")]

    assert ferrule(*command).returncode == 1
    written = (folder / "out.csv").read_text(encoding="utf-8")
    assert written.startswith('\ufeffid;prompt;text;error;partial\n"007";"\'=Add 1,5";"\'=1+1";"";""\n')
    save(
        folder / "out.csv",
        written.replace('"007"', "7").replace("partial", "partial;Mine").replace('"-3";"";""', "-3;;;good"),
    )

    assert ferrule(*command).stderr == "3 of 3 done.\n"
    rows = [row.cells for row in tables.read((folder / "out.csv").read_bytes(), "")[0].rows]
    assert rows[2:] == [["8", "Two", "'- a\n- b"], ["9", "Three", "-3", "", "", "good"]]


def test_a_csv_output_fills_in_order_while_the_batch_runs_and_outlasts_a_stale_save(folder):
    source, output = write_prompts(folder, "a", "b", "c"), folder / "out.csv"

    def ids():
        return [row.cells[0] for row in tables.read(output.read_bytes(), "")[0].rows[1:]]

    with open_results(output, source, "here", ["a", "b", "c"]) as written:
        written.add("c", "text", "C.")
        opened = output.read_bytes()
        written.add("a", "text", "A.")
        assert ids() == ["a", "c"]
        output.write_bytes(opened)

    assert ids() == ["a", "c"] and not written.replaced.exists()


def test_answers_given_under_another_agents_md_are_not_taken_as_done(server, folder):
    write_prompts(folder, "a")
    server.replies.append(says("One."))
    assert ferrule("trust").returncode == ferrule(*BATCH).returncode == 0
    save(folder / "AGENTS.md", "Answer in French.")

    assert "came from other options (AGENTS.md)" in ferrule(*BATCH).stderr


def test_a_csv_output_gets_the_answers_that_a_crash_left_beside_it(folder):
    source, output = write_prompts(folder, "a"), save(folder / "out.csv", "")
    save(folder / "out.csv.state/results.jsonl", '{"id": "a", "text": "A.", "prompt": "Do a."}\n{"id": "b", "te')

    with open_results(output, source, "here") as found:
        assert found.answered == {"a": True}
    assert output.read_text(encoding="utf-8-sig").splitlines()[1:] == ['"a","Do a.","A.","",""']


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("id,question\n1,Why?", "no column named prompt. Its first row has 'id', 'question'"),
        ("prompt,Prompt\na,b", "more than one column named prompt"),
        ("id,prompt\n\n1,Hello, world", "Row 3: more cells than the header"),
        ("id,prompt\n1,#REF!\n2,", "Row 2: a formula gives #REF!.\nRow 3: no prompt"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(folder, content, fault):
    with pytest.raises(ConfigError, match=fault):
        read_prompts(save(folder / "in.csv", content)).__enter__()


def test_a_workbook_gives_the_prompts_of_one_sheet(folder):
    book = Workbook()
    for name, prompt in ("May", "Why?"), ("June", "=A1"), ("Old", "Unseen"):
        book.create_sheet(name).append(["Prompt"])
        book[name].append([prompt])
    book["Old"].sheet_state = "hidden"
    book.save(path := folder / "in.xlsx")

    with read_prompts(path, "may") as prompts:
        assert list(prompts) == [(1, "Why?")]
    for sheet, fault in (None, "several sheets: 'May', 'June'. Choose"), ("June", "Row 2: a formula was never"):
        with pytest.raises(ConfigError, match=fault):
            read_prompts(path, sheet).__enter__()
