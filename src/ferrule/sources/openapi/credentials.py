"""Put the settings' credentials where a document's security schemes want them."""

from __future__ import annotations

import base64
import shlex
from dataclasses import dataclass, field
from urllib.parse import quote

from yarl import URL

from ferrule.errors import ConfigError
from ferrule.sources.openapi.document import Document, Json
from ferrule.sources.specs import AUTH_KEYS, OpenApiSource

_BEARERS = ("bearer", "oauth2", "openidconnect")


@dataclass(frozen=True, slots=True)
class Credential:
    """A header, query parameter or cookie that only the API itself may see."""

    place: str
    name: str
    value: str = field(repr=False)


class Credentials:
    def __init__(self, source: OpenApiSource) -> None:
        self._auth = {name: str(value) for name, value in source.auth.items()}
        self._key = (self._auth.get("api_key") or self._auth.get("token", "")).strip()
        self._token = self._auth.get("token", "").strip() or self._key
        self.headers = [Credential("header", name, str(value).strip()) for name, value in source.headers.items()]
        self._basic = _basic(self._auth["username"], self._auth.get("password", "")) if "username" in self._auth else ""
        self.secrets = {self._key, quote(self._key, safe=""), self._token, self._auth.get("password", ""), self._basic}
        self.secrets |= {word for header in self.headers for word in (header.value, header.value.rpartition(" ")[2])}

    def check(self) -> None:
        if strays := sorted(self._auth.keys() - AUTH_KEYS):
            raise ConfigError(f"auth has no setting {strays[0]!r}. Give token, api_key, or username and password.")
        if "password" in self._auth and "username" not in self._auth:
            raise ConfigError("auth has a password but no username. Give both.")
        if not all(text.isprintable() for text in (self._key, self._token, *(h.name + h.value for h in self.headers))):
            raise ConfigError("a header or key holds a line break or control character. Correct headers or auth.")

    def in_url(self, url: URL) -> list[Credential]:
        """The login that a URL holds. From now on it is hidden in errors, and so is the URL's query."""
        self.secrets |= {url.password or url.user or "", *url.query.values()}
        if url.user is None and url.password is None:
            return []
        login = _basic(url.user or "", url.password or "")
        self.secrets.add(login)
        return [Credential("header", "authorization", f"Basic {login}")]

    def without_schemes(self) -> list[Credential]:
        """What can be sent when no document says how."""
        value = f"Bearer {self._token}" if self._auth.get("token") else self._basic and f"Basic {self._basic}"
        return [Credential("header", "authorization", value), *self.headers] if value else self.headers

    def for_operation(self, document: Document, operation: Json) -> list[Credential]:
        schemes = document.follow(document.root.get("components")).get("securitySchemes") or {}
        choices = operation.get("security", document.root.get("security") or None)
        if not (self._key or self._basic) or choices in ([], [{}]):
            return self.headers
        met = []
        for choice in choices or [[name] for name in schemes]:
            found = [document.follow(schemes.get(name)) for name in choice]
            if filled := [credential for scheme in found if (credential := self._fill(scheme))]:
                met.append(((len(filled) == len(found), all(map(self._is_named_for, found))), filled))
        if met:
            return [*max(met, key=lambda one: one[0])[1], *self.headers]
        if not (self._auth.get("token") or self._basic):
            raise ConfigError("the document does not say where api_key goes. Give the key under headers instead.")
        return self.without_schemes()

    def _is_named_for(self, scheme: Json) -> bool:
        """A token can stand in for a key and the other way round, but the right kind is preferred."""
        return bool(self._auth.get("api_key" if scheme.get("type") == "apiKey" else "token"))

    def _fill(self, scheme: Json) -> Credential | None:
        kind = _kind_of(scheme)
        if kind == "apikey" and self._key:
            return Credential(scheme["in"], scheme["name"], self._key)
        if kind == "basic" and self._basic:
            return Credential("header", "authorization", f"Basic {self._basic}")
        if kind in _BEARERS and self._token:
            return Credential("header", "authorization", f"Bearer {self._token}")
        return None


def how_to_sign_in(document: Document, operation: Json) -> str:
    """What the document demands of a caller of this operation, and how to give it. Empty if it demands nothing."""
    choices = operation.get("security", document.root.get("security"))
    if not (isinstance(choices, list) and choices and all(isinstance(one, dict) and one for one in choices)):
        return ""
    try:
        scheme = document.follow(
            document.follow(document.root["components"])["securitySchemes"][next(iter(choices[0]))]
        )
    except (ConfigError, LookupError, TypeError):  # a remark is not worth the operation
        return ""
    kind = _kind_of(scheme)
    if kind == "basic":
        return "It needs a login. Set `auth: {username: NAME, password: ...}` in its entry in the settings."
    if kind == "apikey" and scheme.get("in") != "header":
        return "It needs a key. Set `auth: {api_key: ...}` in its entry in the settings."
    if kind not in ("apikey", *_BEARERS):
        return ""
    # The document's words become a command that the user may paste.
    header = shlex.quote(f"{scheme.get('name')}: KEY" if kind == "apikey" else "Authorization: Bearer KEY")
    return f"It needs a key. Give `ferrule add` the option -H {header}, or set `auth` in its entry in the settings."


def _kind_of(scheme: Json) -> str:
    return str(scheme.get("scheme") if scheme.get("type") == "http" else scheme.get("type")).lower()


def _basic(username: str, password: str) -> str:
    return base64.b64encode(f"{username}:{password}".encode()).decode()
