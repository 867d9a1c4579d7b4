"""Which hosts are on the public internet. Nothing here looks a name up or opens a connection."""

from __future__ import annotations

import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

Address = IPv4Address | IPv6Address

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
_ISATAP = (b"\0\0\x5e\xfe", b"\x02\0\x5e\xfe")
# What `is_global` lets through in some Python versions: protocol ranges, tunnels, and Azure's host service.
_NOT_PUBLIC = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20"))
)
_LOCAL_ENDINGS = (".localhost", ".localdomain", ".local", ".internal", ".lan", ".home.arpa")


def as_address(host: str) -> Address | None:
    """The address that a host spells, also as `127.1`, `0x7f000001` or `2130706433`. None for a name."""
    host = host.rstrip(".")
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError):
        if re.fullmatch("[0-9a-fA-FxX.]+", host):
            return IPv4Address(socket.inet_aton(host))
    return None


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:  # on a network with only IPv6, every IPv4 site looks like this
            return is_public(IPv4Address(address.packed[12:]))
        if address not in _GLOBAL_UNICAST or address.packed[8:12] in _ISATAP:
            return False
    return address.is_global and not address.is_multicast and not any(address in network for network in _NOT_PUBLIC)


def is_private_host(host: str) -> bool:
    """Whether the host shows by its spelling alone that it is not public."""
    if (address := as_address(host)) is not None:
        return not is_public(address)
    name = host.rstrip(".").lower()
    return "." not in name or name.endswith(_LOCAL_ENDINGS)


def is_listed(entries: Iterable[str], host: str, port: int | None) -> bool:
    """An entry is a name, `*.name`, an address, any of these with `:port`, or a network such as `10.0.0.0/8`."""
    return any(_covers(entry, host.rstrip(".").lower(), port) for entry in entries)


def _covers(entry: str, host: str, port: int | None) -> bool:
    with suppress(ValueError):
        network, address = ip_network(entry, strict=False), as_address(host)
        return address is not None and address in network
    with suppress(ValueError):
        wanted = URL(entry if "://" in entry else f"//{entry}")
        name = (wanted.raw_host or "").rstrip(".").lower()
        return wanted.port in (None, port) and (host.endswith(name[1:]) if name.startswith("*.") else host == name)
    return False
