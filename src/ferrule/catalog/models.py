"""Turn a name such as `ollama:qwen3` into a model. Each provider's code is imported only when it is chosen."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from ferrule.errors import ConfigError
from ferrule.models import Model
from ferrule.tools.toolset import Unavailable

if TYPE_CHECKING:
    from ferrule.catalog.settings import Settings

log = logging.getLogger("ferrule")

Confirm = Callable[[str, int], bool]

DEFAULT_OPENAI_MODEL = "openai:gpt-4.1-mini"
PROVIDERS = {
    "openai": "openai:MODEL",
    "ollama": "ollama:MODEL",
    "local": "local:OWNER/REPO or local:FILE.gguf",
}


def load_model(
    name: str | None = None,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    confirm_download: Confirm | None = None,
) -> Model:
    """The model of that name, or the default one. With `base_url`, a name with no provider means `openai:`.

    Nothing is contacted until the model is asked. `confirm_download` gets the name and size of large weights.
    """
    if name and (model := _built_in(name.strip(), base_url, api_key, confirm_download)):
        return model
    from ferrule.catalog.settings import load_settings

    return choose_model(load_settings(), name, base_url, api_key, confirm_download)


def choose_model(
    settings: Settings, name: str | None, base_url: str | None, api_key: str | None, confirm: Confirm | None
) -> Model:
    settings.export_env()
    name = (name or settings.model or "").strip()
    is_configured = name == (settings.model or "")
    if is_configured and not base_url:  # a key goes only to the URL that it was set with
        base_url, api_key = settings.base_url, api_key or settings.api_key
    elif (bare := name.removeprefix("openai:")) in settings.endpoints and not base_url:
        (base_url, api_key), name = settings.endpoints[bare], f"openai:{bare}"

    from_jarvis = is_configured and settings.model_from_jarvis
    if from_jarvis and (model := _plugin(name, settings)):
        return model
    if from_jarvis and name == "openai":
        name = DEFAULT_OPENAI_MODEL
    elif from_jarvis and not name.startswith("openai:"):
        log.warning("Jarvis's platform %s is no plugin that ferrule can load, so the default model is used.", name)
        name, base_url, api_key = "", None, None
    name = name or (DEFAULT_OPENAI_MODEL if os.environ.get("OPENAI_API_KEY", "").strip() else "local:")
    if model := _built_in(name, base_url, api_key, confirm) or _plugin(name, settings):
        return model
    raise ConfigError(
        f"The model {name!r} names no known provider. Write {', '.join(PROVIDERS.values())}; "
        "`ferrule models` lists the plugins."
    )


def _plugin(name: str, settings: Settings) -> Model | None:
    from ferrule.catalog.model_plugins import model_plugins

    provider, _, model = name.partition(":")
    plugins = model_plugins(settings)
    for plugin in (one for one in plugins if one.name.lower() == provider.lower()):
        if isinstance(plugin, Unavailable):
            raise ConfigError(f"The model {plugin.name} is unavailable: {plugin.reason}")
        return plugin.build(model)
    for broken in (one for one in plugins if isinstance(one, Unavailable) and not one.expected):
        log.warning("The model file %s is unavailable: %s", broken.name, broken.reason)  # it may be the one meant
    return None


def _built_in(name: str, base_url: str | None, api_key: str | None, confirm: Confirm | None) -> Model | None:
    provider, _, model = name.partition(":")
    provider = provider.lower()
    if provider not in PROVIDERS:
        if not (base_url or name.lower().endswith(".gguf")):
            return None
        provider, model = "openai" if base_url else "local", name
    if provider == "local":
        if base_url:
            raise ConfigError("A base URL needs the name of a model on that server, as in -m openai:MODEL.")
        from ferrule.models.local import LocalModel

        return LocalModel(model, confirm_download=confirm)
    if not model:
        raise ConfigError(f"Name a model after the provider, as in {provider}:MODEL.")
    if provider == "ollama":
        from ferrule.models.ollama import OllamaModel

        return OllamaModel(model, base_url=base_url, api_key=api_key)
    from ferrule.models.openai import ChatModel

    return ChatModel(model, base_url=base_url, api_key=api_key)
