"""What MkDocs needs to build the site from pages that are written to be read in the repository too."""

import dataclasses
import enum
import importlib
import json
import re
from pathlib import Path

import griffe
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parent.parent
ROW = re.compile(r"^\| `([\w.]+)` \|(.*)", re.MULTILINE)
NAME = re.compile(r"`(\w+)`")


def on_pre_build(**_):
    """Fail on a public name or member that would be shown without a docstring."""
    package = griffe.load("ferrule", search_paths=[ROOT / "src"])
    page = with_signatures((ROOT / "docs/reference/python.md").read_text("utf-8"))
    shown = re.findall(r"^::: ferrule\.(.*)\n.*?\[(.*)\]", page, re.MULTILINE)
    paths = [
        path for name, members in shown for path in (name, *(f"{name}.{one}" for one in re.findall(r"\w+", members)))
    ]
    if "Limits.max_steps" not in paths:
        raise PluginError("The names on reference/python.md could not be read.")
    if bare := [path for path in paths if not (package[path].docstring or path.endswith((".type", ".role")))]:
        raise PluginError(f"Write a docstring for {', '.join(bare)}.")


def on_files(files, config):
    """Add the changelog. A link to a file that is not part of the site becomes plain text."""
    text = (ROOT / "CHANGELOG.md").read_text("utf-8")
    text = re.sub(r"\[([^]]*)\]\((?!docs/|http|#)[^)]*\)", r"\1", text).replace("](docs/", "](")
    files.append(File.generated(config, "changelog.md", content=text))


def on_page_markdown(markdown, page, **_):
    return with_signatures(markdown) if page.file.src_uri == "reference/python.md" else markdown


def with_signatures(markdown):
    """The page's tables say what is public. Link each name in them to its signature and docstring, added below."""
    rows = {subject: NAME.findall(cell) for subject, cell in ROW.findall(markdown)}
    homes, sections = {}, []
    for module in (subject for subject in rows if subject.startswith("ferrule")):
        sections.append(f"## `{module}`")
        for name in (name for name in rows[module] if name not in homes):
            homes[name] = f"{module}.{name}"
            value = getattr(importlib.import_module(module), name)
            # What another class assigns to an attribute is a detail of its constructor, and not a default.
            shows_values = dataclasses.is_dataclass(value) or not isinstance(value, type)
            options = {"members": public_members(value, rows.get(name, [])), "show_attribute_values": shows_values}
            sections.append(f"::: {homes[name]}\n    options: {json.dumps(options)}")

    def linked(row):
        owner = row[1]
        target = (lambda name: f"{homes[owner]}.{name}") if owner in homes else homes.get
        return f"| `{owner}` |" + NAME.sub(lambda name: f"[{name[0]}][{target(name[1])}]", row[2])

    return "\n\n".join([ROW.sub(linked, markdown), *sections])


def public_members(value, listed):
    """A data class's fields and an enum's values are public without being listed."""
    if dataclasses.is_dataclass(value):
        fields = sorted(dataclasses.fields(value), key=lambda field: field.kw_only)
        implied = [field.name for field in fields if field.init and not field.name.startswith("_")]
        implied = [name for name in ("type", "role") if hasattr(value, name)] + implied
    else:
        implied = [*value.__members__] if isinstance(value, enum.EnumType) else getattr(value, "_fields", ())
    return list(dict.fromkeys([*implied, *listed]))
