"""The day on which a provider shuts a model down, where its server tells."""

from __future__ import annotations

from contextlib import suppress
from datetime import date, datetime
from typing import Any, NamedTuple

import aiohttp
import orjson

from ferrule.errors import FerruleError
from ferrule.models.base import Model
from ferrule.models.remote import RemoteModel
from ferrule.models.wire import Wire


class Retirement(NamedTuple):
    day: date
    has_happened: bool


async def retirement(model: Model) -> Retirement | None:
    """None also when the server cannot be asked, which `Model.check` explains."""
    if not isinstance(model, RemoteModel):
        return None
    with suppress(FerruleError, aiohttp.ClientError, OSError, ValueError):
        provider = model.wire.target.provider
        if provider.protocol in ("chat", "responses", "anthropic") and not provider.cloud:
            entry = await _entry(model.wire)
            day = datetime.fromisoformat(str(entry.get("shutdown_date") or entry.get("retires_at"))).date()
            # Anthropic may keep a model past its date, and says in `lifecycle` when it is gone.
            return Retirement(day, entry["lifecycle"] == "retired" if "lifecycle" in entry else day < date.today())
    return None


async def _entry(wire: Wire) -> dict[str, Any]:
    """Anthropic's list comes in pages and leaves out aliases, so a model that is not in it is asked for by name."""
    name = wire.target.model
    match await _get(wire, "models"):
        case {"data": [*listed]}:
            for entry in listed:
                if isinstance(entry, dict) and entry.get("id") == name:
                    return entry
    entry = await _get(wire, f"models/{name}")
    return entry if isinstance(entry, dict) else {}


async def _get(wire: Wire, path: str) -> Any:
    async with await wire.endpoint.get(path, 15) as response:
        return orjson.loads(await response.read()) if response.status == 200 else None
