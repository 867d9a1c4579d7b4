"""How many tokens a model's context holds, as its server's list of models says."""

from __future__ import annotations

from typing import Any

from ferrule.models.encoding import Json
from ferrule.models.transport import Endpoint, is_listed_as

# vLLM and SGLang; OpenRouter, Together and Moonshot; Groq; Mistral; Anthropic; Gemini
_KEYS = "max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens", "inputTokenLimit"


async def listed_length(endpoint: Endpoint, path: str, model: str) -> int | None:
    """llama.cpp and LM Studio mostly load a model with less than its own length, and tell that elsewhere."""
    entries = await endpoint.listed(path) or {}
    names = (name for name in (model, *entries) if name in entries and is_listed_as(model, name))
    entry: Json = entries.get(next(names, ""), {})
    if not entry and len(entries) == 1:  # a server with one model often takes any name
        (entry,) = entries.values()
    if entry.get("owned_by") == "llamacpp":
        facts = await endpoint.ask_beside("/props", None, {"model": model, "autoload": "false"})
        return smallest(facts["default_generation_settings"]["n_ctx"])
    if entry.get("owned_by") == "organization_owner":
        return await loaded_in_lm_studio(endpoint, entry["id"])
    places = (entry, entry.get("top_provider") or {}, entry.get("metadata") or {})
    return smallest(*(place.get(key) for place in places for key in _KEYS))


async def loaded_in_lm_studio(endpoint: Endpoint, model: str) -> int | None:
    """None until the model is loaded, which its first request may do."""
    if listed := (await endpoint.ask_beside("/api/v1/models", None, {})).get("models"):
        loaded = [
            (one["key"], copy["id"], copy["config"]) for one in listed for copy in one.get("loaded_instances", ())
        ]
        sizes = [(key, id, config.get("context_length")) for key, id, config in loaded]
    else:  # before version 0.4
        listed = (await endpoint.ask_beside("/api/v0/models", None, {})).get("data", ())
        sizes = [(one["id"], one["id"], one.get("loaded_context_length")) for one in listed]
    exact = smallest(*(size for _, id, size in sizes if id == model))
    return exact or smallest(*(size for key, _, size in sizes if model.lower() in key.lower()))  # it takes short names


def smallest(*lengths: Any) -> int | None:
    """Servers write null or 0 for a length that they do not know."""
    return min((length for length in lengths if type(length) is int and length > 0), default=None)
