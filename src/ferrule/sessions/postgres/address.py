"""Read a database's URL, and keep its password out of every message."""

from __future__ import annotations

import re
from typing import Any

from psycopg import Error
from psycopg.conninfo import conninfo_to_dict

from ferrule.errors import ConfigError
from ferrule.support.redaction import remember

# A machine that vanishes is noticed within about half a minute.
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "fallback_application_name": "ferrule",
}


def read_url(url: str) -> tuple[dict[str, Any], str]:
    """The arguments to connect with, and the place as it may be shown."""
    scheme, _, rest = url.strip().partition("://")
    authority, _, path = rest.partition("/")
    # libpq would take a part of such a password for the host, the port or the database, and quote it.
    is_clear = authority.count("@") < 2 and "@" not in path.partition("?")[0]
    given: dict[str, Any] | None
    try:
        given = conninfo_to_dict(f"postgresql://{rest}")
    except (Error, UnicodeError):
        given = None
    is_ours = scheme.lower() in ("postgresql", "postgres")
    if given is None or not (is_ours and is_clear and re.fullmatch("[0-9,]*", str(given.get("port", "")))):
        raise ConfigError(
            "The store's URL cannot be read. Write it as postgresql://user:password@host:5432/database, "
            "with %40 for @, %2F for /, %25 for % and %20 for a space in the password."
        )
    if password := str(given.get("password", "")):
        remember(url.strip())
        if password not in (given.get("user"), given.get("dbname"), "postgres"):  # which are no secrets
            remember(password)
            remember(authority.rpartition("@")[0].partition(":")[2])
    user, port = f"{given['user']}@" if "user" in given else "", f":{given['port']}" if "port" in given else ""
    place = f"postgresql://{user}{given.get('host', '')}{port}/{given.get('dbname', '')}"
    return {**_DEFAULTS, **given, "client_encoding": "UTF8"}, place
