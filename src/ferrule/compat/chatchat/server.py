"""What Langchain-Chatchat's tools take from its server: settings, a logger and its models."""

from __future__ import annotations

import importlib
import logging
import os
from pathlib import Path
from typing import Any

from ferrule.compat.chatchat.settings import get_tool_config as get_tool_config
from ferrule.compat.chatchat.settings import load, model_platforms
from ferrule.errors import ConfigError

_MODEL_TYPES = ("llm", "embed", "text2image", "image2text", "rerank", "speech2text", "text2speech")
_PLATFORM_KEYS = ("platform_name", "platform_type", "api_base_url", "api_key", "api_proxy")


class MsgType:
    TEXT = 1
    IMAGE = 2
    AUDIO = 3
    VIDEO = 4


def build_logger(log_file: str = "chatchat") -> logging.Logger:
    """A child of ferrule's logger. No file is written."""
    return logging.getLogger("ferrule.chatchat")


def get_model_info(
    model_name: str | None = None, platform_name: str | None = None, multiple: bool = False
) -> dict[str, Any]:
    """The first model in `MODEL_PLATFORMS` that fits, or `{}`. With `multiple`, all that fit, by name."""
    found: dict[str, Any] = {}
    for platform in model_platforms():
        if platform_name not in (None, platform.get("platform_name")):
            continue
        shared = {key: platform.get(key) for key in _PLATFORM_KEYS}
        for kind in _MODEL_TYPES:
            names = platform.get(f"{kind}_models")
            for name in names if isinstance(names, list) else ():  # "auto" would mean asking the server
                if model_name in (None, name):
                    found.setdefault(name, shared | {"model_name": name, "model_type": kind})
    return found if multiple else next(iter(found.values()), {})


def get_ChatOpenAI(  # Chatchat's spelling
    model_name: str | None = None,
    temperature: float = 0.7,
    max_tokens: int | None = None,
    streaming: bool = True,
    callbacks: Any = None,
    verbose: bool = True,
    local_wrap: bool = False,
    **options: Any,
) -> Any:
    """`langchain_openai`'s client for a listed model. There is no Chatchat server to wrap it, so it goes direct."""
    model_name = model_name or load(os.environ, Path.cwd(), []).model
    if not (info := get_model_info(model_name)):
        raise ConfigError(f"MODEL_PLATFORMS has no model {model_name or 'at all'}. List it in model_settings.yaml.")
    own = {"model": info["model_name"], "base_url": info["api_base_url"], "api_key": info["api_key"] or "EMPTY"}
    own |= {"temperature": temperature, "max_tokens": max_tokens, "streaming": streaming, "callbacks": callbacks}
    return importlib.import_module("langchain_openai").ChatOpenAI(**(own | options))
