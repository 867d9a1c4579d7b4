"""Which servers' certificates are trusted: those that the system trusts, or that SSL_CERT_FILE or SSL_CERT_DIR name."""

from __future__ import annotations

import os
import ssl
import sys
from functools import lru_cache
from typing import Any


def context() -> ssl.SSLContext:
    return _context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@lru_cache(maxsize=1)
def _context(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Loading the certificates costs more than all the rest of a connection."""
    # On Linux, truststore would load OpenSSL's own file again for each connection.
    if file or folder or (sys.platform == "linux" and ssl.get_default_verify_paths().cafile):
        made = ssl.create_default_context()
    else:
        import truststore

        made = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    made.set_alpn_protocols(["http/1.1"])
    return made


class _Deferred(ssl.SSLContext):
    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        return context().wrap_bio(*args, **kwargs)


DEFERRED = _Deferred(ssl.PROTOCOL_TLS_CLIENT)
"""For asyncio. It loads nothing before a handshake, so plain HTTP pays nothing."""
