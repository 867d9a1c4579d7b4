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
    has_key = (api_key and not base_url) or os.environ.get("OPENAI_API_KEY", "").strip()
    name = name or (DEFAULT_OPENAI_MODEL if has_key else "local:")
    if provider := provider_of(name) or (base_url and "openai"):
        base_url, api_key = _server_for(provider, settings, base_url, api_key)
    if model := _built_in(name, base_url, api_key, confirm) or _plugin(name, settings):
        return model
    raise ConfigError(
        f"The model {name!r} names no known provider. Write {', '.join(PROVIDERS.values())}; "
        "`ferrule models` lists the plugins."
    )


def provider_of(name: str) -> str | None:
    provider = name.partition(":")[0].lower()
    return provider if provider in PROVIDERS else None


def _server_for(provider: str, settings: Settings, url: str | None, key: str | None) -> tuple[str | None, str | None]:
    """Fill in the provider's URL and key from the settings. A key goes only to the URL that it was set with."""
    set_url, set_key = settings.providers.get(provider, (None, None))
    if not url or _same(url, set_url):
        url, key = url or set_url, key or set_key
    elif set_key and not (set_url or key):
        log.warning("api_key is not sent to this URL, since it was set without one. Set base_url beside it.")
    if provider == "openai" and key is None and settings.jarvis_server:
        own_url, own_key = settings.jarvis_server
        is_exported = os.environ.get("OPENAI_API_KEY", "").strip() == own_key
        if is_exported and not _same(own_url, url or os.environ.get("OPENAI_BASE_URL")):
            key = ""
    return url, key


def _same(url: str, other: str | None) -> bool:
    return url.rstrip("/") == (other or "").rstrip("/")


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
    from ferrule.models.providers import PROVIDERS as KNOWN
    from ferrule.models.remote import RemoteModel

    return RemoteModel(KNOWN[provider], model, base_url=base_url, api_key=api_key)
