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
        loaded = (await endpoint.ask_beside("/api/v0/models", None, {}))["data"]
        return smallest(*(one.get("loaded_context_length") for one in loaded if one["id"] == entry["id"]))
    places = (entry, entry.get("top_provider") or {}, entry.get("metadata") or {})
    return smallest(*(place.get(key) for place in places for key in _KEYS))


def smallest(*lengths: Any) -> int | None:
    """Servers write null or 0 for a length that they do not know."""
    return min((length for length in lengths if type(length) is int and length > 0), default=None)
