"""The reference pages say what the code says, and leave nothing out."""

from scripts import reference
from tests.helpers import ROOT


def page(name):
    return (reference.PAGES / name).read_text("utf-8")


def test_generated_pages_are_current_and_complete():
    """Making a page fails if a command, an option, a key or a request's field has no description."""
    stale = [name for name in ("cli.md", "settings.md", "http.md") if reference.current(page(name)) != page(name)]
    routes = (ROOT / "tests/public_surface.txt").read_text("utf-8").split("[routes]\n")[1].split("\n\n")[0]
    spellings = [route.replace(":path", "").removeprefix("* ") for route in routes.splitlines()]

    assert stale == [], "Run: .venv/bin/python scripts/reference.py"
    assert [route for route in spellings if f"`{route}`" not in page("http.md")] == []
