"""The examples in the docs run, and the links lead somewhere."""

import ast
import inspect
import json
import re
import shlex

import pytest

from tests.helpers import BLOCK, ROOT, ferrule, ollama_says, says

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = [page for page in PAGES if page.name != "tutorial.md"]  # which has a test of its own


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.relative_to(ROOT).as_posix())
async def test_examples_run(page, server, tmp_path, monkeypatch):
    """A titled block is a file. A `console` block's commands must print what follows them, if anything does."""
    server.fallback = lambda path: ollama_says("ok") if path == "/api/chat" else says("ok")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FERRULE_MODEL", "openai:m")
    names = {}
    for _, language, title, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(body, encoding="utf-8")
        elif language == "python":
            ran = eval(compile(body, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
            if inspect.isawaitable(ran):
                await ran
        elif language == "console":
            for command, shown in re.findall(r"^\$ ferrule (.*)\n((?:[^$].*\n)*)", body, re.MULTILINE):
                done = ferrule(*shlex.split(command))
                assert done.stdout + done.stderr == shown if shown else done.returncode == 0, done


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = (page.parent / path if path else page).read_text(
            encoding="utf-8", errors="replace"
        )  # may be a picture
        headings = re.findall(r"^#+ (.*)", target, re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings]


def test_every_built_in_toolset_and_tool_is_listed():
    listed = "".join(
        (ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("built-in/files.md", "reference/toolsets.md")
    )
    rows = json.loads(ferrule("tools", "--json").stdout)

    assert {row[key] for row in rows for key in ("name", "toolset")} <= set(re.findall(r"`(\w+)`", listed))
