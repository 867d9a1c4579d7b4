"""Turn a name such as `ollama:qwen3` into a model. Each provider's code is imported only when it is chosen."""

from __future__ import annotations

import os
from collections.abc import Callable

from ferrule.errors import ConfigError
from ferrule.models import Model

DEFAULT_OPENAI_MODEL = "openai:gpt-4.1-mini"
_FORMS = "openai:MODEL, ollama:MODEL, local:OWNER/REPO or local:FILE.gguf"


def default_model_name() -> str:
    if configured := os.environ.get("FERRULE_MODEL", "").strip():
        return configured
    return DEFAULT_OPENAI_MODEL if os.environ.get("OPENAI_API_KEY", "").strip() else "local:"


def load_model(
    name: str | None = None,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    confirm_download: Callable[[str, int], bool] | None = None,
) -> Model:
    """The model of that name, or the default one. With `base_url`, a name with no provider means `openai:`.

    Nothing is contacted until the model is asked. `confirm_download` gets the name and size of large weights.
    """
    name = (name or default_model_name()).strip()
    provider, _, model = name.partition(":")
    provider = provider.lower()
    if provider not in ("openai", "ollama", "local"):
        if name.lower().endswith(".gguf") and not base_url:
            provider, model = "local", name
        elif base_url:
            provider, model = "openai", name
        else:
            raise ConfigError(f"The model {name!r} names no known provider. Write {_FORMS}.")
    if provider == "local":
        if base_url:
            raise ConfigError("A base URL needs the name of a model on that server, as in -m openai:MODEL.")
        from ferrule.models.local import LocalModel

        return LocalModel(model, confirm_download=confirm_download)
    if not model:
        raise ConfigError(f"Name a model after the provider, as in {provider}:MODEL.")
    if provider == "ollama":
        from ferrule.models.ollama import OllamaModel

        return OllamaModel(model, base_url=base_url, api_key=api_key)
    from ferrule.models.openai import ChatModel

    return ChatModel(model, base_url=base_url, api_key=api_key)
