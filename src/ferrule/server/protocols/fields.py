"""What the requests of several protocols have in common."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, Field

from ferrule.server.gateway.turn import EXTRA_FIELDS

MOST_TOOLS = 1024


def as_parts(content: object) -> object:
    return [{"type": "text", "text": content}] if isinstance(content, str) else [] if content is None else content


class CommonFields(BaseModel, allow_inf_nan=False):
    model: str
    stream: bool | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    min_p: float | None = Field(None, ge=0, le=1)
    chat_template_kwargs: dict[str, Any] | None = None
    prompt_cache_key: str | None = None

    @property
    def extra(self) -> dict[str, Any]:
        return {name: value for name in EXTRA_FIELDS if (value := getattr(self, name)) is not None}
