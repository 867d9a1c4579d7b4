"""Reach the Temporal server and the store that the settings name."""

from __future__ import annotations

import logging
import os
from pathlib import Path

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from ferrule.catalog.settings import Settings
from ferrule.errors import ConfigError, FerruleError
from ferrule.sessions import PostgresStore, Store, open_store
from ferrule.support.redaction import redact

log = logging.getLogger("ferrule")

# Temporal's client gives no code, only a dump of its Rust values.
_CAUSES = {
    "ConnectionRefused": "Nothing listens there. Start it, or check the port.",
    "dns error": "The host's name is unknown. Check its spelling.",
    "invalid target URL": "Give it as HOST:PORT.",
    "InvalidContentType": "It does not speak TLS. Set temporal.tls to false, or check the port.",
    "InvalidCertificate": "Its certificate is not trusted for this name. Check the address and temporal.tls_ca.",
    "PrivateKey": "Give temporal.tls_key as a PEM file.",
    "client cert": "Give both temporal.tls_cert and temporal.tls_key.",
    "Unauthenticated": "It wants a valid temporal.api_key.",
}
_OTHERWISE = "Check the host, that the port is its gRPC port (7233 by default), and the settings for TLS and the key."


def address_of(given: str | None, settings: Settings) -> str:
    if not (address := (given or settings.temporal.address or "").strip()):
        raise ConfigError("Name the Temporal server, as in --temporal 127.0.0.1:7233, or set temporal.address.")
    if "/" in address or "@" in address:
        raise ConfigError("Temporal's address is HOST:PORT, with no scheme or user. For TLS, set temporal.tls.")
    return address


def shared_store(given: Store | str | None, settings: Settings) -> PostgresStore:
    store = given or settings.store
    if isinstance(store, str) and "://" in store:
        store = open_store(store, flush=True)
    if not isinstance(store, PostgresStore):
        raise ConfigError(
            "Workers and their clients share one PostgreSQL store. "
            "Set FERRULE_STORE, or `store` in config.yaml, to postgresql://USER@HOST/DATABASE."
        )
    return store


async def connect(address: str, settings: Settings) -> Client:
    temporal = settings.temporal
    api_key = temporal.api_key if temporal.address in (None, address) else None  # it belongs to its own server
    authority, cert, key = map(_contents, (temporal.tls_ca, temporal.tls_cert, temporal.tls_key))
    tls: TLSConfig | bool | None = temporal.tls
    if authority or cert or key:
        tls = TLSConfig(server_root_ca_cert=authority, client_cert=cert, client_private_key=key)
    try:
        return await Client.connect(address, namespace=temporal.namespace, api_key=api_key, tls=tls)
    except (RuntimeError, ValueError) as error:
        log.debug("%s", redact(str(error)))
        cause = next((words for sign, words in _CAUSES.items() if sign in str(error)), _OTHERWISE)
        raise FerruleError(f"Temporal cannot be reached at {address}. {cause}") from None


def is_passing(error: RPCError) -> bool:
    code = RPCStatusCode
    return error.status in (code.UNAVAILABLE, code.DEADLINE_EXCEEDED, code.CANCELLED, code.UNKNOWN)


def refusal(error: RPCError) -> FerruleError:
    if is_passing(error):
        return FerruleError(f"Temporal did not answer: {redact(error.message)}. Try again when it is back.")
    return ConfigError(f"Temporal refused: {redact(error.message).rstrip('.')}. Check the `temporal` settings.")


def _contents(path: str | os.PathLike[str] | None) -> bytes | None:
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}, which the `temporal` settings name: {error.strerror}.") from None
