"""`store` and `temporal`: where sessions are kept, and where a cluster's runs are queued."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ferrule.sessions.opening import is_url
from ferrule.support.redaction import remember
from ferrule.support.yaml_file import Entry


@dataclass(frozen=True, kw_only=True)
class TemporalSettings:
    address: str | None = None
    """The Temporal server, as `HOST:PORT`."""
    namespace: str = "default"
    """The Temporal namespace."""
    task_queue: str = "ferrule"
    """The task queue on which runs wait for a worker."""
    api_key: str | None = field(default=None, repr=False)
    """The API key for the Temporal server."""
    tls: bool = False
    """Whether to connect with TLS. An API key or a certificate turns it on, unless you set it to `false`."""
    tls_ca: Path | None = None
    """The file with the certificate of the authority that signed the server's certificate."""
    tls_cert: Path | None = None
    """The file with the client's certificate."""
    tls_key: Path | None = None
    """The file with the client's private key."""


TEMPORAL_KEYS: Mapping[str, Callable[[Entry], Any]] = {
    **dict.fromkeys(("address", "namespace", "task_queue", "api_key"), Entry.text),
    "tls": Entry.flag,
    **dict.fromkeys(("tls_ca", "tls_cert", "tls_key"), Entry.path),
}


def read_store(entry: Entry) -> str:
    text = entry.text()
    with entry.blamed():
        is_remote = is_url(text)
    if is_remote and ("password=" in text or ":" in text.partition("://")[2].rpartition("@")[0]):
        remember(text)
    return text if is_remote else str(entry.path())


def read_temporal(entries: Mapping[str, Entry]) -> dict[str, Any]:
    values = {key: TEMPORAL_KEYS[key](entry) for key, entry in entries.items() if entry.text()}
    remember(values.get("api_key", ""))
    return values


def merge_temporal(layers: Iterable[Mapping[str, Any]]) -> TemporalSettings:
    """A key goes only to the address that it was set with."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if "address" in merged and layer.get("address", merged["address"]) != merged["address"]:
            merged.pop("api_key", None)
        merged |= layer
    merged.setdefault("tls", any(key in merged for key in ("api_key", "tls_ca", "tls_cert")))
    return TemporalSettings(**merged)
