"""Import a plugin file, and give it stand-ins for the modules of the system that it was written for.

The stand-ins are never in `sys.modules`, so no other code sees them. Each name is loaded when it is first used.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from ferrule.errors import FerruleError
from ferrule.sources.python_file import PRIVATE_PREFIX, import_file

_REGISTRY = "chatchat.server.agent.tools_factory.tools_registry"

# The foreign module, the module that has its names, and those names. Without names it is that whole module.
_MODULES = {
    "agent_brain": ("ferrule", "BaseTool Brain"),
    "agent_brain.brain": ("ferrule", "Brain"),
    "agent_brain.tool": ("ferrule", "BaseTool"),
    _REGISTRY: (".chatchat.registry", "BaseToolOutput format_context regist_tool"),
    "chatchat.server.pydantic_v1": ("pydantic.v1", ""),
    "chatchat.server.utils": (".chatchat.server", "MsgType get_ChatOpenAI get_model_info get_tool_config"),
    "chatchat.utils": (".chatchat.server", "build_logger"),
    "jarvis.jarvis_agent": (".jarvis.agent", "Agent"),
    "jarvis.jarvis_platform.base": (".jarvis.base_platform", "BasePlatform"),
    "jarvis.jarvis_utils.config": (".jarvis.settings", "get_data_dir"),
    "jarvis.jarvis_utils.http": (".jarvis.http", "delete get post put stream_post"),
    "jarvis.jarvis_utils.output": (".jarvis.output", "OutputType PrettyOutput"),
    "jarvis.jarvis_utils.tag": (".jarvis.output", "ct ot"),
    "jarvis.jarvis_utils.utils": (".jarvis.retries", "while_success while_true"),
    "langchain_chatchat.agent_toolkits.all_tools.tool": (".chatchat.registry", "BaseToolOutput"),
}
_KNOWN = {name.rsplit(".", cut)[0] for name in _MODULES for cut in range(name.count(".") + 1)}


class NotProvidedError(FerruleError, ModuleNotFoundError):
    """An `ImportError` too, since plugins guard their optional imports."""

    def __init__(self, name: str) -> None:
        super().__init__(f"ferrule does not provide {name}. Change the file to do without it.")


def import_plugin(path: Path) -> ModuleType:
    """Run a tool or model file under a private name. A `ConfigError` gives the line, the cause and the remedy."""
    _forget_validators()
    return import_file(path, _stand_in)


def _forget_validators() -> None:
    """pydantic 1 refuses a validator whose name it has seen, so a file that has one could not be loaded twice."""
    seen: set[str] = getattr(sys.modules.get("pydantic.v1.class_validators"), "_FUNCS", set())
    seen -= {name for name in list(seen) if name.startswith(PRIVATE_PREFIX)}


def _stand_in(name: str, fromlist: Sequence[str], level: int) -> ModuleType | None:
    if level == 1 and (name == "tools_registry" or (not name and tuple(fromlist) == ("tools_registry",))):
        name, level = _REGISTRY if name else _REGISTRY.rpartition(".")[0], 0
    top = name.partition(".")[0]
    if level or top not in _KNOWN:
        return None
    if name not in _KNOWN:
        raise NotProvidedError(f"{name} ({', '.join(fromlist)})" if fromlist else name)
    module = _module(name)
    if missing := [f"{name}.{member}" for member in fromlist if member != "*" and not hasattr(module, member)]:
        raise NotProvidedError(", ".join(missing))
    return module if fromlist else _module(top)


@cache
def _module(name: str) -> ModuleType:
    source, names = _MODULES.get(name, ("", ""))
    if source and not names:
        return importlib.import_module(source)

    def member(key: str) -> Any:
        if key in names.split():
            return getattr(importlib.import_module(source, __package__), key)
        if f"{name}.{key}" in _KNOWN:
            return _module(f"{name}.{key}")
        raise AttributeError(f"ferrule does not provide {name}.{key}")

    module = ModuleType(name)
    vars(module).update(__getattr__=member, __all__=names.split())
    return module
