"""What plugins ask about Jarvis's settings and limits. The files are read anew each time."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ferrule.compat.jarvis.agent import DEFAULT_CONTEXT_SIZE, running
from ferrule.compat.jarvis.llms import Llm
from ferrule.compat.jarvis.settings import JarvisSettings
from ferrule.runtime.compaction.view import tokens_in_text

_MOST_TOKENS_IN_A_RESULT = 65_536


def get_data_dir() -> str:
    return str(_settings().data_dir())


def get_global_config_data() -> dict[str, Any]:
    return {name: entry.plain() for name, entry in _settings().files.written.items()}


def get_tool_load_dirs() -> list[str]:
    return list(map(str, _settings().tool_dirs()))


def get_llm_group() -> str | None:
    return entry.text() if (entry := _settings().get("llm_group")) else None


def get_llm_config(platform_type: str = "normal") -> dict[str, Any]:
    return dict(_llm().config)


def llm_config_of(platform: str, model: str) -> dict[str, Any]:
    """A platform gets the keys that were written for it, and no other's."""
    settings = _settings()
    own = [one for one in (settings.model(), *settings.models().values()) if one and one.platform == platform]
    return dict(min(own, key=lambda one: one.model != model).config) if own else {}


def get_normal_platform_name() -> str:
    return _llm().platform


def get_normal_model_name() -> str:
    return _llm().model


def get_max_input_token_count() -> int:
    return _llm().context_size or DEFAULT_CONTEXT_SIZE


def calculate_token_limit(remaining_tokens: int) -> int:
    return max(0, min(remaining_tokens * 2 // 3, _MOST_TOKENS_IN_A_RESULT))


def calculate_content_token_limit(agent: Any = None) -> int:
    return calculate_token_limit(agent.model.get_remaining_token_count() if agent else get_max_input_token_count())


def get_context_token_count(text: str | None) -> int:
    """An estimate."""
    return max(tokens_in_text(text), 1) if text else 0


def get_script_execution_timeout() -> int:
    return 180


def get_shell_name() -> str:
    return Path(os.environ.get("COMSPEC" if os.name == "nt" else "SHELL") or "bash").name.lower()


def is_execute_tool_confirm() -> bool:
    return _settings().confirms()


def is_non_interactive() -> bool:
    """The terminal is ferrule's, so a tool should not hand it to a program."""
    return True


def _llm() -> Llm:
    return _settings().model() or Llm("openai")


def _settings() -> JarvisSettings:
    workspace = call.context.workspace if (call := running.get()) else Path.cwd()
    return JarvisSettings(os.environ, workspace.resolve(), [])
