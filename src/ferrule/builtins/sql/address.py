"""Read a database URL as SQLAlchemy writes it. Its `+driver` is ignored, and no error quotes it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from ferrule.errors import ConfigError
from ferrule.support import redaction

_DIALECTS = {"sqlite": "sqlite", "postgresql": "postgres", "postgres": "postgres", "mysql": "mysql", "mariadb": "mysql"}
# Not urlsplit: people leave #, / and @ in a password as they are, and @ in some parameters.
_SERVER = re.compile(
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>(?:(?![?&](?:user|password|application_name)=).)*))?@)?"
    r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[^/:?@]*))(?::(?P<port>\d{1,5}))?"
    r"(?:/(?P<database>[^?]*))?(?:\?(?P<query>.*))?"
)
_MYSQL_PARAMETERS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "ssl_verify_cert", "ssl_verify_identity")
EXAMPLES = "sqlite:///shop.db, postgresql://USER:PASSWORD@HOST/DATABASE or mysql://USER:PASSWORD@HOST/DATABASE"


@dataclass(frozen=True, slots=True)
class Address:
    dialect: str
    """As sqlglot names it."""
    database: str
    host: str = ""
    port: int | None = None
    user: str = ""
    password: str = field(default="", repr=False)
    parameters: dict[str, str] = field(default_factory=dict, repr=False)


def read_address(url: str) -> Address:
    scheme, _, rest = url.partition("://")
    dialect = _DIALECTS.get(scheme.partition("+")[0].lower())
    if dialect == "sqlite":
        path = unquote(rest[1:].partition("?")[0]).removeprefix("file:")
        if not rest.startswith("/") or path in ("", ":memory:"):
            raise _fault("Name a file, as in sqlite:///relative.db or sqlite:////absolute.db.")
        return Address(dialect, path)
    if not dialect or not (parts := _SERVER.fullmatch(rest)) or int(parts["port"] or 0) > 65535:
        raise _fault(f"Give a URL such as {EXAMPLES}.")
    user, password, database, host = (unquote(parts[name] or "") for name in ("user", "password", "database", "host"))
    parameters = dict(parse_qsl(parts["query"] or ""))
    password = parameters.pop("password", password)
    if password not in (user, database):  # which are no secrets
        redaction.remember(password)
    if dialect == "mysql":
        parameters.pop("charset", None)  # the server converts to the connection's utf8mb4
        if parameters.keys() - set(_MYSQL_PARAMETERS):
            raise _fault(f"After the ?, MySQL takes only charset, {', '.join(_MYSQL_PARAMETERS)}.")
        if not database:
            raise _fault("Name the database, as in mysql://USER:PASSWORD@HOST/DATABASE.")
    port = int(parts["port"]) if parts["port"] else None
    return Address(dialect, database, parts["ipv6"] or host, port, user, password, parameters)


def _fault(remedy: str) -> ConfigError:
    return ConfigError(f"tools.sql.url: {remedy}")
