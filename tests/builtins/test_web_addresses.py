"""The check alone. No address here is looked up or contacted."""

from ipaddress import IPv4Address

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ferrule import ToolError
from ferrule.builtins.web.addresses import is_listed, is_private_host
from ferrule.builtins.web.download import parse_url

PRIVATE = """
127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 0x7F.1 127.0.0.1. １２７。０。０。１ 0 0.0.0.0 10.1.2.3 172.16.0.1
192.168.1.1 100.64.0.1 169.254.1.1 224.0.0.1 255.255.255.255 198.18.0.1 192.0.0.9 public.example@127.0.0.1
[::1] [::] [fe80::1] [fc00::1] [fec0::1] [ff0e::1] [::ffff:127.0.0.1] [::ffff:7f00:1] [::127.0.0.1]
[64:ff9b::7f00:1] [64:ff9b:1::a00:1] [2002:7f00:1::] [2001::1] [2600::5efe:a00:1]
localhost LOCALHOST. app.localhost printer printer.local db.internal
""".split()  # noqa: SIM905


@pytest.mark.parametrize("host", PRIVATE)
def test_a_private_host_is_known_in_any_spelling(host):
    assert is_private_host(parse_url(f"http://{host}/").raw_host)


@pytest.mark.parametrize("host", ["11.2.3.4", "172.32.0.1", "[2600::1]", "[64:ff9b::b02:304]", "a.example", "face.de"])
def test_a_public_host_passes(host):
    assert not is_private_host(parse_url(f"http://{host}/").raw_host)


@given(st.ip_addresses(v=4))
def test_every_spelling_becomes_the_same_address(address):
    octal = ".".join(f"0{byte:o}" for byte in address.packed)
    for spelling in (int(address), hex(int(address)), octal):
        assert IPv4Address(parse_url(f"http://{spelling}/").raw_host) == address


@given(st.sampled_from(["", "http://", "https://["]), st.text("ab1.:/\\@[]%#? \t\0é。-", max_size=14))
@example("https://[", "]@")
def test_any_text_is_an_http_url_or_a_tool_error(start, rest):
    try:
        url = parse_url(start + rest)
    except ToolError as error:
        assert "not an http" in str(error)
    else:
        assert url.scheme in ("http", "https") and url.raw_host


@pytest.mark.parametrize("text", ["file:///notes.txt", "ftp://a.example/", "data:text/plain,hi", "http://"])
def test_only_http_is_taken(text):
    with pytest.raises(ToolError, match="not an http"):
        parse_url(text)


def test_a_bare_host_means_https():
    assert str(parse_url(" a.example:8443/x#top")) == "https://a.example:8443/x"


@pytest.mark.parametrize(
    ("entry", "host", "port", "listed"),
    [
        ("Wiki.Corp", "wiki.corp.", 80, True),
        ("wiki.corp", "notwiki.corp", 80, False),
        ("*.corp", "wiki.corp", 80, True),
        ("*.corp", "wikicorp", 80, False),
        ("localhost:3000", "localhost", 3000, True),
        ("http://localhost:3000/", "localhost", 3001, False),
        ("10.0.0.0/8", "10.9.9.9", 80, True),
        ("10.0.0.0/8", "192.168.0.1", 80, False),
        ("[::1]:80", "::1", 80, True),
    ],
)
def test_an_entry_covers_only_what_it_names(entry, host, port, listed):
    assert is_listed([entry], host, port) == listed
