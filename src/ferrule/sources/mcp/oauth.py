"""Choose an OAuth flow from a server's settings. The SDK runs it, once the server asks for a token."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth

from ferrule.errors import ConfigError
from ferrule.sources.specs import McpSource
from ferrule.support import threads


class _TokenFile(oauth.FileOAuthStore):
    """Makes no file for the many servers that never ask for a token."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, encryption_key=None)
        self._folder = folder

    async def get(self, key: oauth.StoreKey) -> str | None:
        return await super().get(key) if self._folder.is_dir() else None


class Login:
    def __init__(self, server: McpSource, token_dir: Path | None, open_url: Callable[[str], object] | None) -> None:
        self._server, self._open_url = server, open_url
        self._store = _TokenFile(token_dir) if token_dir else oauth.InMemoryOAuthStore()
        self._in_browser, self._returned_at = False, 0.0

    @property
    def person_last_busy(self) -> float:
        """When someone was last logging in. That time does not count against the server."""
        return time.monotonic() if self._in_browser else self._returned_at

    async def auth(self, url: str) -> httpx2.Auth | None:
        if urlsplit(url).username or any(name.lower() == "authorization" for name in self._server.headers):
            return None  # OAuth would replace that header
        app = oauth.OAuthApp(
            "ferrule",
            store=self._store,
            authorization_handler=self._ask_in_browser if self._open_url else None,
            server_settings={url: await self._settings(url)},
        )
        return app.auth(url, user_id="local")

    async def _settings(self, url: str) -> oauth.ServerSettings:
        given = self._server.oauth or {}
        issuer, secret, redirect_uri = given.get("issuer"), given.get("client_secret"), given.get("redirect_uri")
        scopes = given["scopes"].split() if isinstance(given.get("scopes"), str) else given.get("scopes")
        client = None
        if client_id := given.get("client_id"):
            named = issuer or await self._discover_issuer(url)
            if secret and not issuer:  # or the server could have the secret sent wherever it likes
                raise ConfigError(f"it names {named} as its issuer. If the secret is for that one, set oauth.issuer.")
            client = oauth.RegisteredClient(issuer=named, client_id=str(client_id), client_secret=secret)
        elif secret:
            raise ConfigError("oauth.client_secret is of no use alone. Set oauth.client_id too.")
        if secret and not redirect_uri:
            return oauth.ServerSettings(client=client, grant=oauth.client_credentials, scopes=scopes or [])
        return oauth.ServerSettings(
            client=client,
            issuer=issuer,
            scopes=scopes or None,
            redirect_uri=redirect_uri,
            allow_fixed_redirect_uri=bool(redirect_uri and issuer),
        )

    async def _discover_issuer(self, url: str) -> str:
        found = await oauth.OAuthApp("ferrule", store=oauth.InMemoryOAuthStore()).auth(url, user_id="local").discover()
        return found.authorization_server.issuer

    async def _ask_in_browser(self, auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
        assert self._open_url
        self._in_browser = True
        try:
            await oauth.authorize_in_browser(auth, challenge, open_url=partial(threads.call, self._open_url))
        finally:
            self._in_browser, self._returned_at = False, time.monotonic()
