"""Every request here goes to a loopback server of the test's own, and names are looked up in a stand-in."""

import gzip
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule import ToolError
from ferrule.builtins import Surroundings
from ferrule.builtins.web import Web
from ferrule.builtins.web.download import Downloader, parse_url
from ferrule.builtins.web.markdown import to_markdown
from ferrule.builtins.web.options import WebOptions
from ferrule.builtins.web.reader import split_pages
from ferrule.testing import call
from tests.builtins.knowledge.samples import pdf
from tests.builtins.replay import answer, replaying, result, results
from tests.helpers import Reply

CHINESE = "今天北京的天气很好，我们一起去公园散步，然后回家吃晚饭。朱镕基说过这样的话。"


@pytest.fixture
def site(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with replaying() as site:
        yield site


def web(site, **settings):
    return Web(Surroundings({"private_hosts": site.root} | settings))


async def fetched(site, reply, path="/docs/page", **settings):
    site.replies.append(reply)
    return await result(web(site, **settings), "web_fetch", url=site.root + path)


def page(body, head="<title>A  page</title>"):
    return answer(f"<html><head>{head}</head><body>{body}</body></html>", content_type="text/html")


async def test_an_article_comes_as_markdown_without_its_menu(site):
    prose = "".join(f"<p>Part {n} tells at some length how a ferrule holds a handle together.</p>" for n in range(8))
    body = f"<nav><a href='/'>Menu</a></nav><article><h1>Rings</h1>{prose}<p>See <a href='b'>more</a>.</p></article>"

    text = (await fetched(site, page(body))).text

    assert text.startswith("Title: A page\n\n# Rings\n\nPart 0")
    assert f"[more]({site.root}/docs/b)" in text and "Menu" not in text


async def test_a_page_without_an_article_keeps_its_links_and_code(site):
    body = "<h2>Index</h2><script>no()</script><ul><li><a href='/a'>A</a><li>B</ul><pre>if x:\n  y</pre>"

    text = (await fetched(site, page(body, ""))).text

    assert text == f"## Index\n\n- [A]({site.root}/a)\n- B\n\n```\nif x:\n  y\n```"
    assert "JavaScript" in (await fetched(site, page("<script>draw()</script>"))).text


@given(
    st.lists(
        st.sampled_from(
            [
                "<p>",
                "</p>",
                "<pre>",
                "<a",
                "href=//[>",
                "</a>",
                "<svg>",
                "</html>",
                "<title>",
                "<!--",
                "<td>",
                "&#0;",
                "\x00",
                "x",
            ]
        )
    )
)
def test_broken_markup_never_hides_the_text_before_it(pieces):
    assert "first" in to_markdown("<p>first</p>" + "".join(pieces), "http://a.example/")


@pytest.mark.parametrize(
    ("data", "content_type", "text"),
    [
        (b'{"a":  "<b>"}', "application/json", '{"a":  "<b>"}'),
        (CHINESE.encode("gb18030"), "text/plain; charset=GB2312", CHINESE),
        (f"<meta charset=gbk><p>{CHINESE}".encode("gb18030"), "text/html", CHINESE),
        (f"<meta charset=gbk><p>{CHINESE}".encode(), "text/html; charset=utf-8", CHINESE),
        ((CHINESE * 3).encode("gb18030"), "text/plain", CHINESE * 3),
        ("“é”".encode("cp1252"), "text/plain; charset=iso-8859-1", "“é”"),
        ("é".encode("utf-16"), "text/plain; charset=utf-8", "é"),
        ("é".encode(), "text/plain; charset=nonsense", "é"),
    ],
    ids=range(8),
)
async def test_text_is_decoded_and_otherwise_left_alone(site, data, content_type, text):
    assert (await fetched(site, answer(data, content_type=content_type))).text == text


async def test_a_picture_is_a_file_of_its_real_type(site):
    (file,) = (await fetched(site, answer(b"\x89PNG\r\n\x1a\n\0", content_type="image/jpeg"), "/a.png")).files

    assert (file.name, file.media_type, file.data) == ("a.png", "image/png", b"\x89PNG\r\n\x1a\n\0")


async def test_a_pdf_comes_as_text(site):
    assert (await fetched(site, answer(pdf("Brass rings")))).text == "[PDF page 1]\nBrass rings"
    assert "damaged" in (await fetched(site, answer(b"%PDF-1.4 and no more"))).text


async def test_a_scanned_page_of_a_pdf_is_named(site):
    text = (await fetched(site, answer(pdf("Brass", "", "", scans=[3])))).text

    assert text == "[PDF page 1]\nBrass\n\n[PDF page 3 is a picture, such as a scan, which is not read]"


async def test_pages_come_from_one_download(site):
    site.replies += [answer("a" * 200 + "b" * 50), answer("changed")]
    calls = [call("url_reader", url=site.root, page=number) for number in (1, 2, 3, 1)]

    first, second, third, again = await results(web(site, page_chars=200), *calls)

    assert first.text.startswith("a" * 200 + "\n\n[Page 1 of 2.") and "page=2" in first.text
    assert second.text == "b" * 50 + "\n\n[Page 2 of 2. The end.]"
    assert not third.ok and "is 2" in third.text
    assert again.text == "changed"


@given(st.text("ab \n"), st.integers(2, 12))
def test_pages_add_up_to_the_text(text, size):
    pages = split_pages(text, size)

    assert "".join(pages) == text and max(map(len, pages)) <= size


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (answer("", 404), "HTTP 404. Do not retry"),
        (answer(b"PK\3\4\0\0", content_type="application/zip"), "binary file"),
        (answer(gzip.compress(b"0" * 1_000_000), content_encoding="gzip"), "over 50,000 bytes"),
        (Reply([b"a", 0.2] * 10), "took over 0.5 s"),
        (answer("", 302, location="file:///notes.txt"), "not an http or https URL"),
    ],
)
async def test_what_cannot_be_read_is_an_error(site, reply, words):
    outcome = await fetched(site, reply, max_bytes=50_000, fetch_timeout=0.5)

    assert not outcome.ok and words in outcome.text


async def test_redirects_are_followed_but_not_for_ever(site):
    site.replies += [answer("", 301, location="/new%2Fplace"), answer("here")]
    site.fallback = lambda path: answer("", 302, location="/")

    moved, endless = await results(web(site), *[call("web_fetch", url=site.root)] * 2)

    assert moved.text == f"[Redirected to {site.root}/new%2Fplace]\n\nhere"
    assert "redirects more than" in endless.text


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_at_first_and_after_a_redirect(site, host):
    with replaying(answer("secret")) as inner:
        url = f"http://{host}:{inner.server_port}/"

        direct = await result(Web(Surroundings()), "web_fetch", url=url)
        redirected = await fetched(site, answer("", 302, location=url))

        assert "private or local" in direct.text and "private or local" in redirected.text
        assert not inner.seen


async def test_a_setting_allows_every_private_address(site):
    assert (await fetched(site, answer("open"), private_hosts="", allow_private="yes")).text == "open"


async def test_a_name_is_judged_by_its_address_and_looked_up_once(site):
    asked = []

    def lookup(host):
        asked.append(host)
        return ["127.0.0.1"]

    site.replies.append(answer("hello"))
    url = parse_url(f"http://news.invalid:{site.server_port}/")

    with pytest.raises(ToolError, match="private or local"):
        await Downloader(WebOptions(), lookup).get(url)
    assert not site.seen
    assert (await Downloader(WebOptions(private_hosts=("127.0.0.1/32",)), lookup).get(url)).data == b"hello"
    assert (len(asked), site.seen[0].headers["host"]) == (2, url.host_port_subcomponent)


async def test_a_proxy_gets_only_names_that_are_not_known_to_be_private(site, monkeypatch):
    def lookup(host):
        if host == "inner.invalid":
            return ["127.0.0.1"]
        raise socket.gaierror

    monkeypatch.setenv("http_proxy", site.root)
    site.replies.append(answer("passed on"))
    downloader = Downloader(WebOptions(), lookup)

    assert (await downloader.get(parse_url("http://news.invalid/a"))).data == b"passed on"
    for host in ("inner.invalid", "localhost"):
        with pytest.raises(ToolError, match="private or local"):
            await downloader.get(parse_url(f"http://{host}:{site.server_port}/"))
    assert [seen.target for seen in site.seen] == ["http://news.invalid/a"]
