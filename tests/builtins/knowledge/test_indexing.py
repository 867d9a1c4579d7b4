import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ferrule.builtins.knowledge import indexing, store
from ferrule.builtins.knowledge.indexing import add, remove
from ferrule.builtins.knowledge.search import search
from ferrule.errors import ConfigError, StoreError
from ferrule.support.home import home
from tests.builtins.knowledge.samples import found, pdf
from tests.helpers import save


@pytest.fixture
def folder(tmp_path):
    for name in ("apple", "banana", "cherry"):
        save(tmp_path / "docs" / f"{name[0]}.md", f"# Fruit\nThe {name} is ripe.")
    return tmp_path / "docs"


def counts(report):
    return report.added, report.changed, report.removed, report.unchanged


def test_a_second_run_follows_changes_renames_and_deletions(folder):
    assert counts(add("notes", [str(folder)])) == (3, 0, 0, 0)
    (folder / "a.md").touch()
    assert counts(add("Notes", [])) == (0, 0, 0, 3)

    before = (folder / "a.md").stat()
    save(folder / "a.md", "# Fruit\nThe mango is ripe.")
    os.utime(folder / "a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "b.md").rename(folder / "B2.MD")
    (folder / "c.md").unlink()

    assert counts(add("notes", [str(folder)])) == (1, 1, 2, 0)
    assert found("apple cherry") == []
    assert sorted(found("mango banana")) == [("B2.MD", "Fruit"), ("a.md", "Fruit")]


def test_an_unchanged_file_is_not_read_again_and_a_bad_one_is_still_reported(folder):
    (folder / "scan.pdf").write_bytes(pdf(""))
    first, read = add("notes", [str(folder)]), []

    second = add("notes", [], progress=lambda items, _: read.extend(items) or items)

    assert read == []
    assert second.skipped == first.skipped
    assert "OCR" in second.skipped[str(folder / "scan.pdf")]


def test_a_file_that_lacked_its_package_is_tried_again(folder, monkeypatch):
    (folder / "d.pdf").write_bytes(pdf("Dates"))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pypdf", None)
        assert "install" in add("notes", [str(folder)]).skipped[str(folder / "d.pdf")]

    assert counts(add("notes", [])) == (1, 0, 0, 3)
    assert found("date") == [("d.pdf", "page 1")]


def test_paths_are_kept_apart_and_a_missing_one_keeps_its_documents(folder):
    other = save(folder.with_name("docs2") / "k.txt", "kiwi").parent
    hidden = save(folder / ".github" / "l.txt", "lime").parent
    add("notes", [str(other), str(hidden)])
    assert counts(add("notes", [str(folder)])) == (3, 0, 0, 1)
    shutil.rmtree(other)

    assert list(add("notes", []).skipped) == [str(other)]
    assert len(found("kiwi lime")) == 2
    assert remove("notes", [str(other), str(folder)]) == 4
    assert found("kiwi lime apple") == [("l.txt", "line 1")]
    with pytest.raises(ConfigError, match="not one of the paths"):
        remove("notes", [str(folder)])


def test_hidden_files_keys_and_links_are_left_out(folder, monkeypatch):
    monkeypatch.setenv("FERRULE_HOME", str(folder / "own"))
    private = [".env", ".notes.md", "id_rsa.txt", ".ssh/a.txt", "credentials/a.md", "own/memory/a.md", "~$a.docx"]
    for name in (*private, ".git/a.md", "node_modules/a.md", "../outside.md"):
        save(folder / name, "hush")
    for name, target in {"loop": ".", "self.md": "self.md", "key.md": ".env", "out.md": "../outside.md"}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.txt")

    report = add("notes", [str(folder)])

    assert (counts(report), list(report.skipped)) == ((3, 0, 0, 0), [str(folder / "out.md")])
    for name in (*private, "key.md"):
        with pytest.raises(ConfigError, match="never indexed"):
            add("notes", [str(folder / name)])
    assert found("hush") == []


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_need_not_be_text(folder):
    save(folder / os.fsdecode(b"caf\xe9\n.txt"), "espresso")
    add("notes", [str(folder)])

    assert found("espresso") == [("caf\\udce9\\n.txt", "line 1")]
    assert counts(add("notes", [])) == (0, 0, 0, 4)


def test_an_interrupted_run_can_be_searched_and_goes_on(folder, monkeypatch):
    def stop_at_the_third(items, _):
        yield from items[:2]
        assert found("apple") == [("a.md", "Fruit")]
        raise KeyboardInterrupt

    monkeypatch.setattr(indexing, "COMMIT_SECONDS", 0)
    old = save(folder / "y.txt", "yam")
    add("notes", [str(old)])
    with pytest.raises(KeyboardInterrupt):
        add("notes", [str(folder)], progress=stop_at_the_third)

    assert len(found("apple banana cherry yam")) == 3
    assert counts(add("notes", [])) == (1, 0, 0, 3)


def test_a_search_does_not_wait_for_a_writer_or_see_half_its_work(folder):
    add("notes", [str(folder)])
    with store.writing("notes") as base:
        base.drop_file(str(folder / "a.md"))
        assert found("apple") == [("a.md", "Fruit")]
    assert found("apple") == []


def test_a_mistake_makes_no_base(folder):
    (empty := folder / "empty").mkdir()
    for name, paths, message in [
        ("../up", [folder], "cannot name"),
        ("notes", [folder, folder / "typo"], "no file or folder"),
        ("notes", [empty], "No document"),
        ("notes", [save(folder / "old.doc", "")], r"\.docx"),
        ("notes", [], "NAME FOLDER"),
    ]:
        with pytest.raises(ConfigError, match=message):
            add(name, list(map(str, paths)))
    assert store.names() == []


@pytest.fixture
def version_1():
    (home() / "knowledge").mkdir(parents=True)
    return Path(shutil.copy(Path(__file__).with_name("version-1.db"), home() / "knowledge/notes.db"))


def test_a_base_of_version_1_is_searched_and_added_to(version_1, folder):
    assert found("carried days") == [("leave.md", "Leave > Carrying over")]
    assert found("天气") == [("天气.txt", "line 1")]
    assert add("notes", [str(folder)]).searchable == 5


def test_a_base_of_version_1_finds_words_with_marks_and_reads_its_pages_again(version_1, folder, caplog):
    page = save(folder / "dose.html", "<p>Reise&shy;kosten 10<sup>3</sup></p>")
    add("notes", [str(folder)])
    with closing(sqlite3.connect(version_1)) as connection, connection:  # as version 1 kept that page
        connection.execute("UPDATE words SET body = 'reis kosten 103' WHERE words MATCH 'reisekosten'")
        connection.execute("UPDATE passages SET text = replace(text, '³', '3')")
        connection.execute("PRAGMA user_version = 1")

    assert [file for file, _ in found("Reisekosten")] == [page.name]
    assert found("carried days") == [("leave.md", "Leave > Carrying over")]
    assert counts(add("notes", [str(folder)])) == (0, 1, 0, 3)
    assert search("notes", "Reisekosten", 1)[0].text == "Reise\xadkosten 10³"
    assert sum("ferrule kb add notes" in line for line in caplog.messages) == 1  # only while a hit may be wrong


def test_a_newer_base_is_refused_and_left_alone(version_1, folder):
    with closing(sqlite3.connect(version_1)) as connection:
        connection.execute("PRAGMA user_version = 3")
    before = version_1.read_bytes()

    for use in (lambda: found("leave"), lambda: add("notes", [str(folder)])):
        with pytest.raises(StoreError, match=r"newer ferrule\. Upgrade"):
            use()
    assert version_1.read_bytes() == before


def test_a_damaged_base_names_a_remedy_that_works(version_1, folder):
    version_1.write_bytes(version_1.read_bytes()[:5000])
    with pytest.raises(StoreError, match="ferrule kb remove notes"):
        found("leave")

    store.delete("notes")
    assert add("notes", [str(folder)]).added == 3
    assert version_1.stat().st_mode & 0o077 == 0


def test_every_run_names_scanned_pages_but_not_blank_or_illustrated_ones(folder):
    (mixed := folder / "mixed.pdf").write_bytes(pdf("Quince", "", "", "- 4 -", "A figure. " * 9, scans=(3, 4, 5)))

    first, second = add("notes", [str(folder)]), add("notes", [])

    assert "on pages 3, 4. " in first.partly_read[str(mixed)] and second.partly_read == first.partly_read
    assert (first.added, second.unchanged, second.skipped) == (4, 4, {})
    assert found("quince") == [("mixed.pdf", "page 1")]


def test_nothing_is_left_out_without_a_word(folder):
    for name in (".draft.md", "node_modules/read.md"):
        save(folder / name, "Quince")
    save(folder / "app.html", "<script>draw()</script>")

    report = add("notes", [str(folder)])

    assert report.excluded == {".draft.md": 1, "node_modules": 1}
    assert "no text" in report.skipped[str(folder / "app.html")] and report.added == report.searchable == 3
