import importlib.util
import pickle
import subprocess
import sys

import pytest

from ferrule import BaseTool, Brain, ConfigError
from ferrule.compat.imports import import_plugin

FOREIGN = ("jarvis", "chatchat", "langchain_chatchat", "agent_brain", "tools_registry")


@pytest.mark.parametrize(
    "source",
    [
        "from jarvis.jarvis_utils.tag import ot",
        "from jarvis.jarvis_utils.tag import *",
        "from jarvis.jarvis_utils import tag; ot = tag.ot",
        "import jarvis.jarvis_utils.tag; ot = jarvis.jarvis_utils.tag.ot",
        "import jarvis.jarvis_utils.tag as tag; ot = tag.ot",
        "def ot(name):\n    from jarvis.jarvis_utils.tag import ot\n    return ot(name)",
        "from near import ot",
    ],
)
def test_every_form_of_import_finds_a_stand_in(save, source):
    save("near.py", "from jarvis.jarvis_utils.tag import ot")

    assert import_plugin(save("mine.py", source)).ot("a") == "<a>"


def test_stand_ins_are_for_plugins_only(save):
    source = """
        from agent_brain import Brain
        from agent_brain.tool import BaseTool
        from chatchat.server.pydantic_v1 import *
        from jarvis.jarvis_agent import Agent
        from langchain_chatchat.agent_toolkits.all_tools.tool import BaseToolOutput
        from . import tools_registry
    """
    module = import_plugin(save("mine.py", source))

    assert (module.Brain, module.BaseTool) == (Brain, BaseTool)
    assert module.Field.__module__ == "pydantic.v1.fields"
    assert module.tools_registry.BaseToolOutput is module.BaseToolOutput
    assert [name for name in FOREIGN if name in sys.modules or importlib.util.find_spec(name)] == []


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from jarvis.jarvis_platform.registry import PlatformRegistry", "jarvis.jarvis_platform.registry"),
        ("from jarvis.jarvis_utils.config import get_data_dir, get_shell", "jarvis.jarvis_utils.config.get_shell"),
        ("import chatchat.settings", "chatchat.settings"),
        ("from .tools_registry import _TOOLS_REGISTRY", "_TOOLS_REGISTRY"),
    ],
)
def test_a_name_that_ferrule_lacks_is_the_reason(save, source, name):
    with pytest.raises(ConfigError, match=rf"mine\.py, line 1: ferrule does not provide \S*{name}") as failure:
        import_plugin(save("mine.py", source))

    assert "Install" not in str(failure.value)


def test_a_guarded_import_takes_its_fallback(save):
    assert import_plugin(save("mine.py", "try:\n    import jarvis.later\nexcept ImportError:\n    ok = 1")).ok


def test_neighbours_stay_apart_when_plugins_add_their_folders_to_the_path(save, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = "import os, sys\nsys.path.append(os.path.dirname(__file__))\nfrom common import WHO"
    for folder in "ab":
        save(f"{folder}/common.py", f"WHO = {folder!r}")

    assert [import_plugin(save(f"{folder}/mine.py", source)).WHO for folder in "ab"] == ["a", "b"]


def test_two_folders_keep_their_neighbours_apart_and_clean(save, tmp_path):
    source = "import common\nfrom .common import WHO\ndef late():\n    from lib.deep import WHO\n    return WHO"
    modules = []
    for folder in "ab":
        save(f"{folder}/common.py", f"WHO = {folder!r}")
        save(f"{folder}/lib/deep.py", "from common import WHO")
        modules.append(import_plugin(save(f"{folder}/mine.py", source)))

    assert [(one.common.WHO, one.WHO, one.late()) for one in modules] == [("a", "a", "a"), ("b", "b", "b")]
    assert importlib.util.find_spec("common") is None
    assert list(tmp_path.rglob("__pycache__")) == []


@pytest.mark.parametrize("on_path", [False, True])
def test_a_plugin_never_hides_a_package(save, tmp_path, monkeypatch, on_path):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    if on_path:
        monkeypatch.syspath_prepend(tmp_path)

    assert import_plugin(save("colorsys.py", "import colorsys")).colorsys.ONE_THIRD == 1 / 3


def test_a_plugin_named_after_a_missing_package_does_not_import_itself(save):
    with pytest.raises(ConfigError, match=r"install.* absent-package"):
        import_plugin(save("absent_package.py", "import absent_package"))


def test_edits_are_picked_up_also_two_neighbours_away(save):
    save("far/__init__.py", "from .value import N")
    save("far/value.py", "N = 1")
    save("near.py", "from far import N")
    path = save("mine.py", "from near import N\nOWN = 1")
    before = import_plugin(path)

    save("far/value.py", "N = 2")
    after = import_plugin(save("mine.py", "from near import N\nOWN = 2"))

    assert [(one.N, one.OWN) for one in (before, after)] == [(1, 1), (2, 2)]


@pytest.mark.parametrize("order", [("store", "user"), ("user", "store")])
def test_a_plugin_that_is_also_a_neighbour_has_one_state(save, order):
    paths = {"store": save("store.py", "ITEMS = []"), "user": save("user.py", "from store import ITEMS")}

    for _ in range(2):
        first, second = (import_plugin(paths[name]) for name in order)
        assert first.ITEMS is second.ITEMS


def test_neighbours_may_import_each_other(save):
    save("other.py", "import mine\ndef get():\n    return mine.N")

    assert import_plugin(save("mine.py", "import other\nN = 5")).other.get() == 5


def test_a_plugin_is_an_ordinary_module(save):
    source = "from __future__ import annotations\nimport dataclasses\n@dataclasses.dataclass\nclass Point:\n    x: int"
    module = import_plugin(save("my.tools v2.py", source))

    assert pickle.loads(pickle.dumps(module.Point(1))) == module.Point(1)


def test_a_plain_file_pays_for_no_foreign_system(save):
    script = (
        "import pathlib, sys\nfrom ferrule.compat import imports, plugins\npath = pathlib.Path(sys.argv[1])\n"
        "before = set(sys.modules)\nassert plugins.foreign_tools(imports.import_plugin(path), path) == []\n"
        "print([n for n in sys.modules if n.startswith(('pydantic', 'langchain')) or "
        "(n not in before and n.startswith('ferrule'))])"
    )
    path = save("mine.py", "class Thing: ...\ndef f(): ...")

    assert subprocess.check_output([sys.executable, "-c", script, path], text=True, timeout=60) == "[]\n"
