"""What later releases must honour is written out in public_surface.txt, one promise a line.

To add to the surface, add its line. A line may gain optional parameters; it may never lose anything, or go.
"""

import argparse
import enum
import importlib
import inspect
import re

from ferrule import Agent, ApprovalPending, Context, ModelError, Session, Tool
from ferrule.agents.hosting import Host
from ferrule.catalog.settings import load_settings
from ferrule.cli.parser import _build
from ferrule.cluster import Cluster
from ferrule.server.app import create_app
from ferrule.server.site import Site
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel
from tests.helpers import ROOT, add

ROWS = {
    subject: re.findall(r"`(\w+)`", cell)
    for subject, cell in re.findall(
        r"^\| `([\w.]+)` \|(.*)", (ROOT / "docs/reference/python.md").read_text("utf-8"), re.MULTILINE
    )
}
MODULES = {name: importlib.import_module(name) for name in ROWS if name.startswith("ferrule")}


def assert_pinned(section, found):
    text = (ROOT / "tests/public_surface.txt").read_text("utf-8")
    pinned, found = set(text.split(f"[{section}]\n")[1].split("\n\n")[0].splitlines()), set(found)
    assert {"lost": sorted(pinned - found), "not pinned": sorted(found - pinned)} == {"lost": [], "not pinned": []}


def parameters(function):
    """Without types and defaults: `name=` is optional. `**options` is spelt out where it is typed."""
    shown = []
    for one in inspect.signature(function).parameters.values():
        if options := re.fullmatch(r"Unpack\[(\w+)\]", str(one.annotation)):
            keys = function.__globals__[options[1]].__annotations__
            shown += [inspect.Parameter(key, one.KEYWORD_ONLY, default=...) for key in keys]
        elif one.name != "self" and not one.name.startswith("_"):
            shown.append(one.replace(annotation=one.empty, default=one.empty if one.default is one.empty else ...))
    return str(inspect.Signature(shown)).replace("Ellipsis", "")


def described(name, value):
    if isinstance(value, enum.EnumType):
        return f"{name} of {', '.join(value.__members__)}"
    if inspect.isclass(value):
        bases = [base.__name__ for base in value.__bases__ if issubclass(base, Exception)]
        is_made = inspect.isfunction(value.__init__) or issubclass(value, tuple)
        kind = f" type={value.type}" if isinstance(getattr(value, "type", None), str) else ""
        return f"{name}{parameters(value) if is_made else ''}{kind}{''.join(f' < {base}' for base in bases)}"
    if inspect.isfunction(value) or inspect.ismethod(value):
        return f"{name}{parameters(value)}{' async' if inspect.iscoroutinefunction(value) else ''}"
    return name


def test_the_api_page_lists_exactly_the_public_names():
    exporting = {
        ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
        for path in (ROOT / "src").rglob("*.py")
        if re.search("^__all__", path.read_text("utf-8"), re.MULTILINE)
    }

    assert exporting == set(MODULES)
    for name, module in MODULES.items():
        assert set(ROWS[name]) == set(module.__all__)


def test_names_and_signatures_are_kept():
    found, homes = [], {}
    for path, module in MODULES.items():
        for name in module.__all__:
            value = getattr(module, name)
            home = homes.setdefault(id(value), f"{path}.{name}")
            found.append(described(home, value) if home == f"{path}.{name}" else f"{path}.{name} is {home}")

    assert_pinned("names", found)


def test_members_are_kept():
    """Some are set only on an instance. A cluster connects to nothing until it is entered."""
    model, cluster = ScriptedModel([]), Cluster("127.0.0.1:1", store="postgresql://127.0.0.1:1/unused")
    samples = [model, cluster, Agent(model), Session(), Tool(function=add), ModelError(""), ApprovalPending(())]
    samples.append(Context())
    owners = {name: getattr(module, name) for module in MODULES.values() for name in module.__all__}
    owners |= {type(sample).__name__: sample for sample in samples}
    members = [(owner, name) for owner, names in ROWS.items() if owner not in MODULES for name in names]
    found = []
    for owner, name in members:
        value = getattr(owners[owner], name)
        found.append(described(f"{owner}.{name}", None if value is add else value))
    cluster.store.close()

    assert_pinned("members", found)


def commands(parser):
    """A line for each command with its positional arguments, and one for each of its flags."""
    positionals = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from commands(command)
        elif not action.option_strings:
            positionals.append(f"{action.metavar}{action.nargs or ''}")
        elif action.dest not in ("help", "debug"):
            yield " ".join([parser.prog, *action.option_strings]) + ("" if action.nargs == 0 else " VALUE")
    yield " ".join([parser.prog, *positionals])


def test_commands_and_flags_are_kept():
    assert_pinned("commands", commands(_build()))


def test_routes_are_kept():
    with SqliteStore() as store:
        app = create_app(Site(Host(load_settings(), Agent(ScriptedModel([])), {}), store), "a-token")

    found = [f"{method} {route.path}" for route in app.routes for method in route.methods or ["*"] if method != "HEAD"]

    assert_pinned("routes", found)
