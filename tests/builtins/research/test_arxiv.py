import random
import re

import pytest

from ferrule.builtins.research.arxiv_query import paper_ids, search_query
from tests.builtins.replay import answer, recorded

PAPER = f"""<entry><id>http://arxiv.org/abs/2401.00001v2</id><title>Knots\n  and Braids</title>
<published>2024-01-02T10:00:00Z</published><summary>{"word " * 200}end</summary><a:primary_category term="math.GT"/>
<a:doi>10.1/x</a:doi>{"".join(f"<author><name>{name}</name></author>" for name in "ABCDEFGH")}</entry>"""


def feed(entries="", total=0, start=0, status=200):
    spaces = 'xmlns="http://www.w3.org/2005/Atom" xmlns:a="http://arxiv.org/schemas/atom"'
    counts = f"<s:totalResults>{total}</s:totalResults><s:startIndex>{start}</s:startIndex>"
    body = f'<feed {spaces} xmlns:s="http://a9.com/-/spec/opensearch/1.1/">{counts}{entries}</feed>'
    return answer(body, status, retry_after="0")


async def test_a_search_gives_short_entries_with_links(ask):
    found, (sent,) = await ask("arxiv", feed(PAPER, 1234, 5), query="knots", since="2024-01-01", sort="newest", page=2)

    assert found.text == (
        "Papers 6 to 6 of 1,234:\n\n6. Knots and Braids (2024-01-02, math.GT)\nA, B, C, D, E, F and 2 more\n"
        "https://arxiv.org/abs/2401.00001v2 (PDF: https://arxiv.org/pdf/2401.00001v2)\n"
        f"DOI: 10.1/x\n{'word ' * 100}…"
    )
    assert sent.query["search_query"] == "(all:knots) AND submittedDate:[202401010000 TO 299912312359]"
    assert (sent.query["sortBy"], sent.query["start"]) == ("submittedDate", "5")


async def test_an_id_gives_the_whole_abstract(ask):
    found, (sent,) = await ask("arxiv", feed(PAPER, 1), query="https://arxiv.org/pdf/2401.00001v2.pdf")

    assert found.text.endswith("word end") and sent.query == {"id_list": "2401.00001v2", "max_results": "1"}


@pytest.mark.parametrize(
    ("name", "status", "query", "is_error", "words"),
    [
        ("search", 200, "testing", False, "of 214,881:\n\n1. Testing Deep Learning Models: A First"),
        ("old_id", 200, "astro-ph/0601001", False, "Udalski\nhttps://arxiv.org/abs/astro-ph/0601001v1 "),
        ("empty", 200, "0000.0000", False, "No paper has that id"),
        ("error_400", 400, "abc", True, "arXiv failed: incorrect id format for abc."),
    ],
)
async def test_recorded_replies(ask, name, status, query, is_error, words):
    found, _ = await ask("arxiv", recorded(f"arxiv_{name}.xml", status), query=query)

    assert words in found.text and found.ok != is_error


@pytest.mark.parametrize(
    ("replies", "is_error", "words"),
    [
        ([feed()], False, "worked and found nothing"),
        ([feed(total=9), feed(PAPER, 9)], False, "Knots"),
        ([feed(total=9)] * 2, True, "counted papers but sent none"),
        ([feed("<entry><id>https://arxiv.org/api/errors#x</id><summary>bad</summary></entry>", 1)], True, ": bad."),
        ([answer("<html><title>Sign in</title></html>")], True, "not a feed (HTTP 200, Sign in)"),
        ([answer("", 429, retry_after="0")] * 2, True, "HTTP 429"),
    ],
)
async def test_nothing_found_differs_from_failure(ask, replies, is_error, words):
    found, sent = await ask("arxiv", *replies, query="knots")

    assert words in found.text and found.ok != is_error and len(sent) == len(replies)


@pytest.mark.parametrize(
    "arguments", [{"query": " "}, {"query": "?! ()"}, {"query": "NOT knots"}, {"query": "x", "since": "2024-13-45"}]
)
async def test_a_hopeless_search_is_not_sent(ask, arguments):
    found, sent = await ask("arxiv", **arguments)

    assert not found.ok and not sent


@pytest.mark.parametrize(
    ("query", "written"),
    [
        ("the theory of knots?", "all:theory AND all:knots"),
        ("BERT: pre-training, GPT-4.5", "all:BERT AND all:pre-training AND all:GPT-4.5"),
        ("ti:“deep nets” cat:cs.LG", 'ti:"deep nets" AND cat:cs.LG'),
        ("au:(Noether OR Artin) AND NOT rings", "(au:Noether OR au:Artin) ANDNOT all:rings"),
        ('OR (knots "braids AND', "(all:knots AND all:braids)"),
        ("x submittedDate:[202301010000 TO 202401010000]", "all:x AND submittedDate:[202301010000 TO 202401010000]"),
    ],
)
def test_every_word_must_match(query, written):
    assert search_query(query) == written


def test_any_query_comes_out_well_formed():
    chance, pieces = random.Random(7), ["(", ")", '"', " AND ", " OR ", "ti:", " ", "knot", " of ", "天", "*", "-"]
    for _ in range(500):
        written = search_query("x " + "".join(chance.choices(pieces, k=12)))
        shape = re.sub(r'(all|ti):("[^"]*"|[^\s()"]+)', "T", written)
        while (smaller := re.sub(r"T (AND|OR) T|\(T\)", "T", shape)) != shape:
            shape = smaller
        assert shape == "T", written


def test_ids_count_only_when_the_query_is_nothing_else():
    assert paper_ids("arXiv: 1706.03762, math.GT/0309136v1") == ["1706.03762", "math.GT/0309136v1"]
    assert paper_ids("critique of 1706.03762") == []
