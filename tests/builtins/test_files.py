"""What the file tools read, write and find."""

import os
import re
import stat
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule import Agent, ConfigError
from ferrule.builtins import SHIPPED, Surroundings
from ferrule.builtins.files import FileManager, changes
from ferrule.support.diffs import diff
from ferrule.testing import ScriptedModel, call
from tests.helpers import save

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, modes and pipes")


@pytest.fixture
def step(tmp_path):
    async def step(*calls):
        agent = Agent(ScriptedModel([calls, "ok"]), tools=[FileManager(Surroundings())], workspace=tmp_path)
        return (await agent.run("Go.")).tool_results

    return step


@pytest.fixture
def use(step):
    async def use(name, ok=True, **arguments):
        [result] = await step(call(name, **arguments))
        assert result.ok is ok, result.text
        assert result.full_text is None
        return result.text

    return use


@pytest.mark.parametrize("group", ["file_manager", "plan", "think", "memory"])
async def test_a_group_has_the_names_that_are_listed_for_it_and_refuses_unknown_settings(group):
    tools = await SHIPPED[group].make(Surroundings()).list_tools()

    assert {name for tool in tools for name in (tool.name, *tool.aliases)} == set(SHIPPED[group].names)
    with pytest.raises(ConfigError, match=f"tools.{group} takes no settings. Remove colour"):
        SHIPPED[group].make(Surroundings({"colour": "red"}))


def test_making_the_toolset_loads_nothing_heavy():
    code = "import sys, ferrule.builtins as b; b.SHIPPED['file_manager'].make(b.Surroundings()); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert not {"pydantic", "re2", "sqlite3", "filelock"} & set(loaded)


async def test_other_systems_names_for_tools_and_parameters_work(use):
    await use("file_manager__write", file_path="a/b.txt", text="one two")
    await use("file_manager__edit", file_path="a/b.txt", old_string="two", new_string="2")

    assert await use("file_manager__read", filename="a/b.txt") == "one 2"
    assert await use("file_manager__list", directory="a") == "b.txt (5 bytes)"
    assert await use("file_manager__glob", glob="*.txt") == "a/b.txt"
    assert await use("file_manager__grep", query="2", include="*.txt") == "a/b.txt:1: one 2"


async def test_following_the_pointers_reads_all_of_a_file_with_huge_lines(use, tmp_path):
    text = "".join(f"第{n}行\n" for n in range(9000)) + "é" * 70_000 + "\n" + "x" * 28_000 + "\nend"
    save(tmp_path / "big.txt", text)
    read, place = "", {}
    while found := re.search(
        r"(\n\[Line \d+ goes on|\[Lines .*)\. Next page: (.*)\]$",
        page := await use("read_file", path="big.txt", **place),
    ):
        read += page[: found.start()]
        place = {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", found[2])}

    assert read + page == text


async def test_a_range_of_lines_and_the_ends_of_a_file(use, tmp_path):
    save(tmp_path / "a", "1\n2\n3\n4")
    save(tmp_path / "empty", "")

    assert await use("read_file", path="a", offset=2, limit=2) == "2\n3\n[Lines 2 to 3. Next page: offset=4]"
    assert await use("read_file", path="a", offset=4, limit=1) == "4"
    assert "ends at line 4" in await use("read_file", ok=False, path="a", offset=5)
    assert "count from 1" in await use("read_file", ok=False, path="a", offset=-3)
    assert await use("read_file", path="empty") == "[The file is empty.]"
    assert "does not exist" in await use("read_file", ok=False, path="b")
    assert "list_files" in await use("read_file", ok=False, path=".")
    assert "not a path" in await use("read_file", ok=False, path="a\0")


async def test_an_image_is_told_by_its_content_and_other_binary_files_are_named(step, use, tmp_path):
    (tmp_path / "plot").write_bytes(png := b"\x89PNG\r\n\x1a\n\0\0")
    (tmp_path / "a.png").write_bytes(b"\0\1\2")
    [result] = await step(call("read_file", path="plot"))

    assert [(file.media_type, file.data) for file in result.files] == [("image/png", png)]
    assert "binary file of 3 bytes" in await use("read_file", ok=False, path="a.png")


@posix
async def test_a_pipe_is_never_opened_or_replaced(use, tmp_path):
    os.mkfifo(tmp_path / "pipe")

    assert "named pipe" in await use("read_file", ok=False, path="pipe")
    assert "named pipe" in await use("write_file", ok=False, path="pipe", content="x")
    assert "could not be read: pipe" in await use("search_files", pattern="x")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_line_ends_and_encodings_are_read_alike_and_kept(use, tmp_path, encoding, end):
    (file := tmp_path / "a").write_bytes(f"één{end}two{end}".encode(encoding))

    assert await use("read_file", path="a") == "één\ntwo\n"
    assert await use("search_files", pattern="^één$") == "a:1: één"
    await use("edit_file", path="a", old_text="één\ntwo", new_text="1\n2\n三")
    assert file.read_bytes() == f"1{end}2{end}三{end}".encode(encoding)
    await use("write_file", path="a", content="x\ny\n")
    assert file.read_bytes() == f"x{end}y{end}".encode(encoding)


async def test_an_edit_leaves_mixed_line_ends_around_it_alone(use, tmp_path):
    (file := tmp_path / "a").write_bytes(b"a\r\nb\nc\r\nd\ne\n")
    await use("edit_file", path="a", old_text="c\nd", new_text="C\nD")

    assert file.read_bytes() == b"a\r\nb\nC\r\nD\ne\n"


@given(st.text("ab\n", max_size=30), st.text("ab\n", min_size=1, max_size=3), st.text("c\n", max_size=3))
def test_replacing_in_a_crlf_file_is_replacing_in_its_lf_twin(rest, old, new):
    text = f"{old}\n{rest}"
    if old != new:
        result, _ = changes.edited(text.replace("\n", "\r\n"), old, new, replace_all=True)
        assert result == text.replace(old, new).replace("\n", "\r\n")


@given(*[st.lists(st.sampled_from(["a\n", "a\n", "b\n", "\n"]), max_size=25)] * 2)
def test_applying_a_diff_gives_the_new_text(before, after):
    made, done = [], 0
    for line in diff("f", "".join(before), "".join(after)).splitlines(keepends=True)[2:]:
        if hunk := re.match(r"@@ -(\d+),(\d+)", line):
            start = int(hunk[1]) - (hunk[2] != "0")
            made, done = made + before[done:start], start
            continue
        if line[0] != "+":
            assert before[done] == line[1:]
            done += 1
        made += [line[1:]] * (line[0] != "-")

    assert made + before[done:] == after


@pytest.mark.parametrize(
    ("encoding", "text", "old", "new"),
    [
        ("gbk", "名称,数量\r\n苹果,3\r\n", "苹果", "香蕉"),
        ("cp932", "名前,数量\r\nりんご,3\r\n", "りんご", "みかん"),
        ("cp1252", "café au lait\r\n", "au lait", "crème – 5 €"),
        ("utf-16-be", "\ufeffcafé\r\n", "café", "茶"),
    ],
)
async def test_a_file_is_read_searched_and_changed_in_its_own_encoding(use, tmp_path, encoding, text, old, new):
    (file := tmp_path / "a").write_bytes(text.encode(encoding))
    shown = text.removeprefix("\ufeff").replace("\r", "")

    assert await use("read_file", path="a") == shown
    assert old in await use("search_files", pattern=old)
    await use("edit_file", path="a", old_text=old, new_text=new)
    assert file.read_bytes() == text.replace(old, new).encode(encoding)
    await use("write_file", path="a", content=shown)
    assert file.read_bytes() == text.encode(encoding)


async def test_a_change_that_the_encoding_cannot_hold_is_refused(use, tmp_path):
    (file := tmp_path / "a").write_bytes(data := "café au lait".encode("cp1252"))

    assert "cannot hold '茶'" in await use("edit_file", ok=False, path="a", old_text="lait", new_text="茶")
    assert "cannot hold '茶'" in await use("write_file", ok=False, path="a", content="茶")
    assert file.read_bytes() == data


async def test_an_edit_that_would_change_other_bytes_is_refused(use, tmp_path):
    second_code = b"\xfb\xfc"  # for 髙, which Python writes as EE E0
    (file := tmp_path / "a").write_bytes(data := "こんにちは、".encode("cp932") + second_code + b" 1")

    assert "would change" in await use("edit_file", ok=False, path="a", old_text="1", new_text="2")
    assert file.read_bytes() == data


async def test_a_file_with_bytes_that_do_not_fit_is_shown_but_not_harmed(use, tmp_path):
    (file := tmp_path / "a").write_bytes(data := b"\xef\xbb\xbfcaf\xe9 au lait")

    assert "do not fit" in await use("read_file", path="a")
    assert "would change" in await use("edit_file", ok=False, path="a", old_text="lait", new_text="x")
    assert "would lose" in await use("write_file", ok=False, path="a", content="caf\ufffd noir")
    assert file.read_bytes() == data


@pytest.mark.parametrize(
    ("old", "advice"),
    [
        ("x = 1", "2 times, at lines 2, 3"),
        ("aa", "2 times, at lines 4, 4"),
        ("def f():\n    x = 1", "Copy it exactly:\ndef f():\n\tx = 1"),
        ("def f():\n\ty", "first line is at line 1"),
        ("zebra", "Read the file again"),
        ("", "write_file"),
    ],
)
async def test_an_edit_that_does_not_fit_says_why_and_changes_nothing(use, tmp_path, old, advice):
    file = save(tmp_path / "a", text := "def f():\n\tx = 1\n\tx = 1\naaa\n")

    assert advice in await use("edit_file", ok=False, path="a", old_text=old, new_text="new")
    assert file.read_text() == text


async def test_the_calls_of_one_step_land_in_order(step):
    edits = [call("edit_file", path="a", old_text=f"<{n}>", new_text=f"{n}<{n + 1}>") for n in range(9)]
    results = await step(call("write_file", path="a", content="<0>"), *edits, call("read_file", path="a"))

    assert results[-1].text == "012345678<9>"


@posix
async def test_a_write_goes_through_a_link_keeps_the_mode_and_is_never_seen_in_part(use, tmp_path):
    (file := save(tmp_path / "run.sh", "old")).chmod(0o751)
    (tmp_path / "link").symlink_to("run.sh")
    with file.open() as reader:
        await use("write_file", path="link", content="new")
        assert reader.read() == "old"

    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == ("new", 0o751)
    assert await use("list_files") == "link -> run.sh\nrun.sh (3 bytes)"
    file.chmod(0o444)
    assert "read-only" in await use("write_file", ok=False, path="link", content="newer")


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", "a.py src/b.py src/[id]/c.py"),
        ("./*.py", "a.py"),
        ("src/*", "src/b.py src/d.ts"),
        ("src/**/*.{py,ts}", "src/b.py src/d.ts src/[id]/c.py"),
        ("[!a].p?", "src/b.py src/[id]/c.py"),
        ("src/[id]/*", "src/[id]/c.py"),
    ],
)
async def test_globs(use, tmp_path, pattern, found):
    for name in ("a.py", "src/b.py", "src/[id]/c.py", "src/d.ts", "node_modules/e.py"):
        save(tmp_path / name, "")
    lines = (await use("find_files", pattern=pattern)).splitlines()

    assert lines == [*found.split(), "[Skipped folders, unless given as path: node_modules]"]


async def test_search_pages_join_up_with_the_right_line_numbers(use, tmp_path):
    save(tmp_path / "a", "".join(f"{'hit' if n % 20 == 0 else 'miss'} {n} {'.' * 40}\n" for n in range(1, 20_001)))
    first = await use("search_files", pattern="HIT", ignore_case=True, limit=0)
    second = await use("search_files", pattern="hit", limit=0, offset=int(re.search(r"offset=(\d+)", first)[1]))
    found = re.findall(r"a:(\d+): hit (\d+)", first + second)

    assert len(found) > 800
    assert found == [(str(n), str(n)) for n in range(20, 20 * len(found) + 1, 20)]


async def test_no_pattern_can_hang_a_search(use, tmp_path):
    save(tmp_path / ("a" * 100), "a" * 300_000 + "!(\n\nz\n")

    assert await use("search_files", pattern="^(a+)+$") == "No line matches."
    assert await use("find_files", pattern="*a" * 40 + "b") == "No file matches."
    assert "cannot be used" in await use("search_files", ok=False, pattern="((a{1000}){1000}){1000}")
    assert "set literal" in await use("search_files", ok=False, pattern="!(")
    assert (await use("search_files", pattern="!(", literal=True)).endswith(":1: …" + "a" * 398 + "!(")
    assert await use("search_files", pattern="^$") == "a" * 100 + ":2: "
