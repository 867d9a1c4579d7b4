"""The settings under `tools.media`, and which server and key they stand for."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ferrule.builtins.options import Url, option, read_options, secret
from ferrule.builtins.service import Fault, Response, Service
from ferrule.errors import ConfigError
from ferrule.models.providers import OPENAI_URL

Convention = Literal["xy1000", "yx1000", "pixels", "fractions"]


@dataclass(frozen=True, slots=True)
class MediaOptions:
    url: Url = ""
    api_key: str = secret()
    timeout: float = option(300, least=0.1)
    private_hosts: tuple[str, ...] = ()
    image_model: str = "gpt-image-2.6-flare"
    image_size: str = "1024x1024"
    vision_model: str = ""
    boxes: Convention = "xy1000"
    font: Path | None = None
    transcription_model: str = "gpt-transcribe"
    audio_model: str = ""


@dataclass(frozen=True, slots=True)
class _Environment:
    url: Url = option(OPENAI_URL, variable="OPENAI_BASE_URL")
    api_key: str = secret("OPENAI_API_KEY")


def choose_server(options: MediaOptions) -> Service:
    """A key goes only to the URL that it was set with. Raises `ConfigError` where that leaves no server."""
    environment = read_options(_Environment, "media", {})
    url = options.url or environment.url
    if options.api_key and not options.url and url != OPENAI_URL:
        raise ConfigError("tools.media.api_key may not be meant for OPENAI_BASE_URL. Set tools.media.url beside it.")
    key = options.api_key or (environment.api_key if url == environment.url else "")
    if url == OPENAI_URL and not key:
        raise ConfigError("It needs an API key (OPENAI_API_KEY or tools.media.api_key) or a server (tools.media.url).")
    return Service(
        "The media server",
        url,
        "tools.media",
        headers={"authorization": f"Bearer {key}"} if key else {},
        key=key,
        timeout=options.timeout,
        max_bytes=100_000_000,
        diagnose=_diagnose,
    )


def default_size(options: MediaOptions) -> str:
    """Chatchat writes `256*256`."""
    size = re.sub(r"\s*[x*×]\s*", "x", options.image_size.strip().lower())
    if not re.fullmatch("auto|[1-9][0-9]{1,4}x[1-9][0-9]{1,4}", size):
        raise ConfigError("Set tools.media.image_size to a size such as 1024x1024, or to auto.")
    return size


def _diagnose(response: Response) -> Fault | None:
    if response.status == 429 and b"insufficient_quota" in response.data:
        return Fault("quota", response.detail())
    if response.status == 404 or (response.status == 400 and b"model_not_found" in response.data):
        return Fault("setup", response.detail())
    if response.status == 200 and isinstance(body := response.json(), dict) and body.get("error"):
        return Fault("setup", response.detail())
    return None
