import io
import json
import subprocess
import sys

import pytest

from ferrule import ConfigError
from ferrule.builtins.knowledge import store
from ferrule.cli import kb as commands
from ferrule.cli.parser import parse
from ferrule.cli.terminal import Terminal
from tests.builtins.knowledge.samples import pdf
from tests.helpers import save


def kb(*arguments, status=0):
    """The command in this process, for speed. Returns its two outputs."""
    options, out, err = parse(["kb", *map(str, arguments)]), io.StringIO(), io.StringIO()
    assert getattr(commands, options.command.partition(":")[2])(options, Terminal(out, err)) == status
    return out.getvalue(), err.getvalue()


def test_a_base_is_added_searched_listed_and_removed(tmp_path):
    page = save(tmp_path / "leave.md", "# Leave\nFive days\x1b[2J.")
    save(tmp_path / "broken.pdf", "no PDF")
    save(tmp_path / "slides.pptx", "")
    assert "ferrule kb add" in kb()[1]

    out, err = kb("add", "Staff", "--description", "Rules", tmp_path)
    assert out == "staff: 1 added, 1 skipped.\n"
    assert f"Skipped {tmp_path / 'broken.pdf'}: It is not a sound PDF" in err
    assert ".pptx (1)" in err

    assert kb("search", "staff", "five", "days")[0] == f"[1] {page}, Leave\nFive days\\x1b[2J.\n"
    hits = json.loads(kb("search", "staff", "days", "--json")[0])
    assert hits == [{"file": str(page), "place": "Leave", "text": "Five days\x1b[2J."}]
    assert kb("search", "staff", "zebra") == ("", "Nothing matches.\n")
    with pytest.raises(ConfigError, match="Use one of: staff"):
        kb("search", "stuff", "days")

    assert kb("list")[0] == f"staff: 1 document. Rules\n    {tmp_path}\n"
    assert "Removed the knowledge base staff" in kb("remove", "staff")[1]
    assert json.loads(kb("list", "--json")[0]) == []
    assert page.exists()


def test_scanned_pages_and_hidden_files_are_named(tmp_path):
    hidden = save(tmp_path / "docs" / ".draft.md", "Later")
    (mixed := hidden.with_name("mixed.pdf")).write_bytes(pdf("Leave", "", scans=[2]))

    out, err = kb("add", "staff", hidden.parent)

    assert out == "staff: 1 added.\n"
    assert f"Read only part of {mixed}" in err and "on page 2." in err and ".draft.md (1)" in err


def test_a_base_with_nothing_to_search_is_a_failure(tmp_path):
    assert "holds no text" in kb("add", "staff", save(tmp_path / "broken.pdf", "no PDF"), status=1)[1]


def test_a_second_process_waits_for_its_turn(tmp_path):
    kb("add", "staff", save(tmp_path / "a.txt", "apple"))
    command = [sys.executable, "-m", "ferrule", "kb", "add", "staff", save(tmp_path / "b.txt", "banana")]

    with store.writing("staff") as base:
        base.set_fact("description", "Fruit")
        other = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        notice = other.stderr.readline()

    assert other.communicate(timeout=60) == ("staff: 1 added.\n", "")
    assert "Waiting for another ferrule" in notice
    assert kb("list")[0].startswith("staff: 2 documents. Fruit\n")
