"""Turn a name such as `ollama:qwen3` into a model. Each provider's code is imported only when it is chosen."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.errors import ConfigError
from ferrule.models import Model
from ferrule.models.providers import PROVIDERS, Key, Provider, canonical, first_set, provider_of
from ferrule.support.home import PROJECT_FOLDER, home
from ferrule.tools.toolset import Unavailable

if TYPE_CHECKING:
    from ferrule.catalog.settings import Settings
    from ferrule.compat.jarvis.llms import Llm

log = logging.getLogger("ferrule")

Confirm = Callable[[str, int], bool]

DEFAULT_MODELS = {"openai": "gpt-6-luna", "anthropic": "claude-sonnet-4-6", "gemini": "gemini-3.6-flash"}
DEFAULT_OPENAI_MODEL = f"openai:{DEFAULT_MODELS['openai']}"
_CLAUDE_ALIASES = {"sonnet": DEFAULT_MODELS["anthropic"], "opus": "claude-opus-4-7", "haiku": "claude-haiku-4-5"}


def load_model(
    name: str | Sequence[str | Model] | None = None,
    *,
    base_url: str | None = None,
    api_key: Key | None = None,
    confirm_download: Confirm | None = None,
) -> Model:
    """Return a model by its name. No server is contacted until the model is first used.

    Args:
        name: A name such as `"ollama:qwen3"`, or None for the default model. With a list, or with names separated by
            commas, the first model that is not down answers.
        base_url: The URL of the model's server. With it, a name that has no provider means `openai:`. For a list of
            models, it applies to the first model's provider, and so does `api_key`.
        api_key: The API key, or a function, sync or async, that returns one for each request. The default comes from
            the provider's environment variable or the settings.
        confirm_download: A function that gets the name and the size of large weights, and returns whether to download
            them.
    """
    if not isinstance(name, str | None):
        if not (isinstance(name, list | tuple) and name and all(one and isinstance(one, str | Model) for one in name)):
            raise ConfigError("Give a model's name such as 'ollama:qwen3', or a list of names and Models.")
        several = [each for one in name for each in (_names(one) if isinstance(one, str) else [one])]
    else:
        several = [*_names(name or "")]
    added = _added_providers()

    def load(one: str | None, url: str | None, key: Key | None) -> Model:
        if one and (model := _built_in(one, url, key, confirm_download, added)):
            return model
        from ferrule.catalog.settings import load_settings

        return choose_model(load_settings(), one, url, key, confirm_download)

    return _in_order(several, base_url, api_key, added, load) if several else load(None, base_url, api_key)


def choose_model(
    settings: Settings, name: str | None, base_url: str | None, api_key: Key | None, confirm: Confirm | None
) -> Model:
    settings.export_env()
    names = _names(name or settings.model or "")
    is_configured = names == _names(settings.model or "")
    if is_configured and not base_url:  # a key goes only to the URL that it was set with
        base_url, api_key = settings.base_url, api_key or settings.api_key
    choose = partial(_choose, settings, confirm, is_configured)
    return _in_order(names or [""], base_url, api_key, settings.providers, choose)


def claude_model(settings: Settings, written: str, in_use: str | None) -> str:
    """What a name from Claude Code stands for, such as `sonnet`. Empty for a user whose model is not Anthropic's."""
    in_use = in_use or settings.model or _default(settings, settings.base_url, settings.api_key)
    name = _CLAUDE_ALIASES.get(plain := written.lower().removesuffix("[1m]"), plain)
    is_usable = provider_of(in_use, settings.providers) == "anthropic" and name.startswith("claude-")
    return f"anthropic:{name}" if is_usable else ""


def is_claude_alias(written: str) -> bool:
    return written.lower().removesuffix("[1m]") in (*_CLAUDE_ALIASES, "opusplan", "fable", "default")


def known_providers(settings: Settings) -> dict[str, Provider | Unavailable]:
    return {**PROVIDERS, **settings.providers}


def key_source(provider: Provider | Unavailable) -> str | None:
    """Where the provider's key is set, if it is."""
    if isinstance(provider, Unavailable):
        return None
    in_settings = "key_command" if provider.key_command else "api_key" if provider.api_key else None
    return first_set(*provider.key_variables) or in_settings


def _names(text: str) -> list[str]:
    if os.path.isfile(os.path.expanduser(text.strip().removeprefix("local:"))):  # noqa: PTH111, PTH113 - never raise
        return [text.strip()]
    return list(dict.fromkeys(name.strip() for name in re.split("[,，\n]", text) if name.strip()))


def _in_order(
    entries: Sequence[str | Model],
    url: str | None,
    key: Key | None,
    added: Mapping[str, object],
    load: Callable[[str, str | None, Key | None], Model],
) -> Model:
    providers = [provider_of(one, added) or "openai" if isinstance(one, str) else None for one in entries]
    first, models = next(filter(None, providers), None), []
    for one, provider in zip(entries, providers, strict=True):
        server = (url, key) if provider == first else (None, None)
        models.append(load(one, *server) if isinstance(one, str) else one)
    if len(models) == 1:
        return models[0]
    from ferrule.models.fallback import FallbackModel

    return FallbackModel(models)


def _added_providers() -> Mapping[str, Provider | Unavailable]:
    """A script that names its model pays for reading the settings only where they may change a provider."""
    for folder in (home(), Path(PROJECT_FOLDER)):
        try:
            text = (folder / "config.yaml").read_bytes()
        except OSError:
            continue
        if b"providers" in text.replace(b"\0", b"").lower():  # UTF-16 has NULs between the letters
            from ferrule.catalog.settings import load_settings

            settings = load_settings()
            settings.export_env()
            return settings.providers
    return {}


def _default(settings: Settings, base_url: str | None, api_key: Key | None) -> str:
    if api_key and not base_url:
        return DEFAULT_OPENAI_MODEL
    known = known_providers(settings)
    for provider in ["openai"] if base_url else DEFAULT_MODELS:
        if key_source(known[provider]):
            return f"{provider}:{DEFAULT_MODELS[provider]}"
    return "local:"


def _choose(
    settings: Settings,
    confirm: Confirm | None,
    is_configured: bool,
    name: str,
    base_url: str | None,
    api_key: Key | None,
) -> Model:
    if (bare := name.removeprefix("openai:")) in settings.endpoints and not (base_url or is_configured):
        (base_url, api_key), name = settings.endpoints[bare], f"openai:{bare}"

    from_jarvis = is_configured and settings.model_from_jarvis
    is_bare = not (base_url or provider_of(name, settings.providers))
    if (from_jarvis or is_bare) and (llm := settings.jarvis_models.get(name)):
        if model := _from_jarvis(llm, settings, base_url, api_key):
            return model
        if not from_jarvis:
            raise ConfigError(f"{name} needs Jarvis's platform {llm.platform}. Put its file in ~/.jarvis/models.")
        log.warning("Jarvis's platform %s is no plugin that ferrule can load, so the default model is used.", name)
        name, base_url, api_key = "", None, None
    name = name or _default(settings, base_url, api_key)
    if provider := provider_of(name, settings.providers) or (base_url and "openai"):
        base_url, api_key = _server_for(provider, settings, base_url, api_key)
    if model := _built_in(name, base_url, api_key, confirm, settings.providers) or _plugin(name, settings):
        return model
    from ferrule.support.yaml_file import suggestion

    known, written = known_providers(settings), re.split("[:/]", name)[0]
    if canonical(written) in known:
        raise ConfigError(f"Name a model after the provider and a colon, as in {written}:MODEL.")
    raise ConfigError(
        f"The name {name!r} does not start with a known provider. {suggestion(written, known)} Write PROVIDER:MODEL, "
        "as in openai:MODEL, ollama:MODEL or local:FILE.gguf. `ferrule models` lists the providers.".replace("  ", " ")
    )


def _from_jarvis(llm: Llm, settings: Settings, url: str | None, key: Key | None) -> Model | None:
    """A plugin beats a platform that is built into Jarvis. The key, headers and body are only for their own URL."""
    model = _plugin(f"{llm.platform}:{llm.model}", settings)
    if not model and llm.provider:
        provider = known_providers(settings)[llm.provider]
        if not url or _same(url, llm.url):
            url, key = llm.url, key or llm.key
            provider = llm.applied_to(provider) if isinstance(provider, Provider) else provider
        else:
            url, key = _server_for(llm.provider, settings, url, key)
        name = f"{llm.provider}:{llm.model or DEFAULT_MODELS[llm.provider]}"
        model = _built_in(name, url, key, None, {llm.provider: provider})
    if model and llm.context_size:
        model.profile.context_size = llm.context_size
    return model


def _server_for(provider: str, settings: Settings, url: str | None, key: Key | None) -> tuple[str | None, Key | None]:
    """Fill in the provider's URL and key from the settings. A key goes only to the URL that it was set with."""
    set_url, set_key = settings.model_servers.get(provider, (None, None))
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


def _built_in(
    name: str,
    base_url: str | None,
    api_key: Key | None,
    confirm: Confirm | None,
    added: Mapping[str, Provider | Unavailable],
) -> Model | None:
    provider, model = provider_of(name, added), name.partition(":")[2].strip()
    if not provider:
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
    if isinstance(known := added.get(provider) or PROVIDERS[provider], Unavailable):
        raise ConfigError(f"The provider {known.name} is unavailable: {known.reason}")
    from ferrule.models.remote import RemoteModel

    return RemoteModel(known, model, base_url=base_url, api_key=api_key)
