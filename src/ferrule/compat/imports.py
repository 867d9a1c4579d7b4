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
from ferrule.sources.python_file import import_file
from ferrule.support.printing import PRIVATE_PREFIX

_REGISTRY = "chatchat.server.agent.tools_factory.tools_registry"

# For each foreign module, the modules that have its names. One that is listed without names stands in as a whole.
_MODULES = {
    "agent_brain": {"ferrule": "BaseTool Brain"},
    "agent_brain.brain": {"ferrule": "Brain"},
    "agent_brain.tool": {"ferrule": "BaseTool"},
    _REGISTRY: {".chatchat.registry": "BaseToolOutput format_context regist_tool"},
    "chatchat.server.pydantic_v1": {"pydantic.v1": ""},
    "chatchat.server.utils": {".chatchat.server": "MsgType get_ChatOpenAI get_model_info get_tool_config"},
    "chatchat.utils": {".chatchat.server": "build_logger"},
    "jarvis.jarvis_agent": {".jarvis.agent": "Agent"},
    "jarvis.jarvis_code_agent.diff_visualizer": {".jarvis.output": "visualize_diff_enhanced"},
    "jarvis.jarvis_platform.base": {".jarvis.base_platform": "BasePlatform"},
    "jarvis.jarvis_platform.content_types": {
        ".jarvis.workspace": "CONTENT_CONFIG ContentBlock ImageURLContent TextContent"
    },
    "jarvis.jarvis_utils.config": {
        ".jarvis.config": """calculate_content_token_limit calculate_token_limit get_data_dir get_global_config_data
            get_llm_config get_llm_group get_max_input_token_count get_normal_model_name get_normal_platform_name
            get_script_execution_timeout get_shell_name get_tool_load_dirs is_execute_tool_confirm
            is_non_interactive""",
        ".jarvis.output": "save_exception",
        ".jarvis.workspace": "detect_file_encoding get_default_encoding read_text_file",
    },
    "jarvis.jarvis_utils.embedding": {".jarvis.config": "get_context_token_count"},
    "jarvis.jarvis_utils.exception_utils": {".jarvis.output": "save_exception"},
    "jarvis.jarvis_utils.git_utils": {".jarvis.workspace": "find_git_root find_git_root_and_cd get_latest_commit_hash"},
    "jarvis.jarvis_utils.globals": {
        ".jarvis.conversation": """add_short_term_memory clear_short_term_memories get_agent get_current_agent
            get_current_agent_name get_short_term_memories short_term_memories""",
        ".jarvis.retries": "clear_script_pid get_interrupt set_interrupt set_script_pid",
    },
    "jarvis.jarvis_utils.http": {".jarvis.http": "delete get get_requests_session post put stream_post"},
    "jarvis.jarvis_utils.input": {".jarvis.conversation": "get_multiline_input get_single_line_input user_confirm"},
    "jarvis.jarvis_utils.methodology": {".jarvis.workspace": "_get_project_methodology_directory"},
    "jarvis.jarvis_utils.output": {".jarvis.output": "OutputEvent OutputType PrettyOutput emit_output"},
    "jarvis.jarvis_utils.tag": {".jarvis.output": "ct ot"},
    "jarvis.jarvis_utils.template_utils": {".jarvis.workspace": "render_rule_template"},
    "jarvis.jarvis_utils.utils": {
        ".jarvis.retries": "while_success while_true",
        ".jarvis.workspace": "decode_output get_file_line_count get_file_md5",
    },
    "langchain_chatchat.agent_toolkits.all_tools.tool": {".chatchat.registry": "BaseToolOutput"},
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
    if missing := lacking(name, fromlist):
        raise NotProvidedError(", ".join(missing))
    return _module(name if fromlist else top)


def lacking(name: str, members: Sequence[str]) -> list[str]:
    """The full names of those members of a foreign module that have no stand-in."""
    return [f"{name}.{member}" for member in members if member != "*" and not hasattr(_module(name), member)]


@cache
def _module(name: str) -> ModuleType:
    sources: dict[str, str] = {}
    for source, names in _MODULES.get(name, {}).items():
        if not names:
            return importlib.import_module(source)
        sources |= dict.fromkeys(names.split(), source)

    def member(key: str) -> Any:
        if key in sources:
            return getattr(importlib.import_module(sources[key], __package__), key)
        if f"{name}.{key}" in _KNOWN:
            return _module(f"{name}.{key}")
        raise AttributeError(f"ferrule does not provide {name}.{key}")

    module = ModuleType(name)
    vars(module).update(__getattr__=member, __all__=list(sources))
    return module
