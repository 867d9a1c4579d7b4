"""Download a URL that a model chose. Each hop is checked, and connects only to the addresses that passed."""

from __future__ import annotations

import re
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from ferrule.builtins.service import explain
from ferrule.builtins.web.addresses import as_address, is_listed, is_private_host
from ferrule.builtins.web.options import WebOptions
from ferrule.errors import ConfigError, ToolError
from ferrule.models.transport import proxy_for
from ferrule.support import tls
from ferrule.support.fetching import REDIRECTS, read_body
from ferrule.support.threads import in_thread
from ferrule.version import USER_AGENT

MAX_REDIRECTS = 10
_HEADERS = {"user-agent": f"Mozilla/5.0 (compatible; {USER_AGENT})", "accept": "text/html, text/markdown, */*;q=0.8"}


class Download(NamedTuple):
    url: URL
    """Where the redirects ended."""
    data: bytes
    media_type: str
    charset: str | None


def parse_url(text: str, base: URL | None = None) -> URL:
    """An http(s) URL with its host in the one spelling that is both checked and used. `base` is what redirected."""
    text = text.strip()
    if base is None and not re.match(r"[a-zA-Z][\w+.-]*:(?!\d+(?:[/?#]|$))", text):
        text = f"https://{text.removeprefix('//')}"
    with suppress(ValueError, IndexError):  # yarl raises the second for `https://[]@`
        # A signed link breaks if its escapes are rewritten.
        url = base.join(URL(text, encoded=text.isascii() and " " not in text)) if base else URL(text)
        if url.scheme in ("http", "https") and url.raw_host and url.port:
            return url.with_host(str(as_address(url.raw_host) or url.raw_host)).with_fragment(None)
    if base:
        raise ToolError(f"{shown(base)} redirects to something that is not an http or https URL.")
    raise ToolError("That is not an http or https URL. Give one such as https://example.com/page.")


def shown(url: URL) -> str:
    return str(url.with_user(None))


def system_lookup(host: str) -> Sequence[str]:
    return list(dict.fromkeys(str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)))


class _Checked(AbstractResolver):
    """Gives the addresses that were checked. A second look-up could give others."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass


@dataclass(frozen=True, slots=True)
class Downloader:
    options: WebOptions
    lookup: Callable[[str], Sequence[str]] = system_lookup

    async def get(self, url: URL) -> Download:
        """The caller limits the time."""
        first = url
        cookies = aiohttp.CookieJar()  # some sites set one and redirect; they last for this download only
        for _ in range(MAX_REDIRECTS + 1):
            try:
                outcome = await self._hop(url, cookies)
            except ConfigError as error:
                raise ToolError(f"Nothing can be fetched. Tell the user: {error}") from None
            except (aiohttp.ClientError, OSError, ValueError) as error:
                raise ToolError(f"Fetching {shown(url)} failed: {explain(error)}. Try another source.") from None
            if isinstance(outcome, Download):
                return outcome
            url = outcome
        raise ToolError(f"{shown(first)} redirects more than {MAX_REDIRECTS} times. Try another source.")

    async def _hop(self, url: URL, cookies: aiohttp.CookieJar) -> Download | URL:
        proxy = proxy_for(url)
        addresses = await self._checked_addresses(url, proxied=proxy is not None)
        # Not the shared pool, whose open connections were never checked.
        connector = aiohttp.TCPConnector(resolver=None if proxy else _Checked(addresses), ssl=tls.DEFERRED)
        async with (
            aiohttp.ClientSession(connector=connector, cookie_jar=cookies, timeout=aiohttp.ClientTimeout()) as session,
            session.get(url, headers=_HEADERS, proxy=proxy, allow_redirects=False) as reply,
        ):
            if reply.status in REDIRECTS and "location" in reply.headers:
                return parse_url(reply.headers["location"], url)
            if reply.status >= 300:
                passing = reply.status in (408, 429) or reply.status >= 500
                advice = "Try again later, or try another source" if passing else "Do not retry. Try another source"
                raise ToolError(f"{shown(url)} answered HTTP {reply.status}. {advice}.")
            limit = self.options.max_bytes
            if (reply.content_length or 0) > limit or (data := await read_body(reply, limit)) is None:
                raise ToolError(f"{shown(url)} is over {limit:,} bytes (tools.web.max_bytes). Try another source.")
            return Download(url, data, reply.content_type, reply.charset)

    async def _checked_addresses(self, url: URL, *, proxied: bool) -> Sequence[str]:
        host, listed = url.raw_host or "", self.options.private_hosts
        allowed = self.options.allow_private or is_listed(listed, host, url.port)
        if not allowed and is_private_host(host):
            raise _refusal(url)
        if as_address(host):
            return [host]
        try:
            addresses = await in_thread(lambda: self.lookup(host))
        except (OSError, UnicodeError):
            if proxied:  # often only the proxy knows outside names
                return []
            raise ToolError(f"The host {host} was not found. Check the URL, or else the network is down.") from None
        if not allowed and any(is_private_host(one) and not is_listed(listed, one, url.port) for one in addresses):
            raise _refusal(url)
        return addresses


def _refusal(url: URL) -> ToolError:
    return ToolError(
        f"{shown(url)} was not fetched, since its address is private or local. Do not look for another way there. "
        f"The user can allow it by adding {url.host_port_subcomponent} to tools.web.private_hosts in the settings."
    )
