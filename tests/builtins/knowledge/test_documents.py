import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.builtins.knowledge.documents import PASSAGE_CHARS, Unreadable, passages, split
from ferrule.builtins.knowledge.store import Passage
from tests.builtins.knowledge.samples import pdf, word

CHINESE = "# 请假制度\n\n员工每年有十五天带薪年假，没有用完的可以留到第二年。\n"


def test_markdown_is_cut_at_real_headings_only():
    text = "---\ntitle: Rules\n---\n# Leave\n## Sick\nCall us.\n```\n# code\n```\n\nPaid\n----\nTen days.\n# Empty\n"

    assert passages(text.encode(), "markdown") == [
        Passage("title: Rules"),
        Passage("Call us.\n```\n# code\n```", "Leave > Sick"),
        Passage("Ten days.", "Leave > Paid"),
        Passage("Empty", "Empty"),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_alike_however_it_was_saved(encoding, line_end):
    data = CHINESE.replace("\n", line_end).encode(encoding)

    assert passages(data, "markdown") == [Passage("员工每年有十五天带薪年假，没有用完的可以留到第二年。", "请假制度")]


def test_plain_text_cites_lines():
    text = "\n\n" + "one " * 200 + "\n\n" + "two " * 200

    assert [(one.text[:3], one.place) for one in passages(text.encode(), "text")] == [
        ("one", "line 3"),
        ("two", "line 5"),
    ]


def test_html_keeps_all_that_it_shows_and_no_script():
    page = f"<meta charset=gbk><h1>指南</h1><p>{'Long. ' * 60}</p><script>x()</script><h2>Fees</h2><aside>Ten</aside>"

    assert passages(page.encode("gbk"), "html") == [
        Passage(("Long. " * 60).strip(), "指南"),
        Passage("Ten", "指南 > Fees"),
    ]


@pytest.mark.parametrize(("title", "heading"), [("Bank", "Bank > Fees"), ("Fees", "Fees")])
def test_a_page_title_is_its_outermost_heading(title, heading):
    assert passages(f"<title>{title}</title><h1>Fees</h1>Ten".encode(), "html") == [Passage("Ten", heading)]


@pytest.mark.parametrize("password", [None, ""])
def test_a_pdf_cites_pages(password):
    assert passages(pdf("First", "", "Third", password=password), "pdf") == [
        Passage("First", place="page 1"),
        Passage("Third", place="page 3"),
    ]


def test_word_keeps_headings_tables_and_tracked_changes_in_order():
    def fill(document):
        document.styles.add_style("Clause", WD_STYLE_TYPE.PARAGRAPH).base_style = document.styles["Heading 2"]
        document.add_heading("Handbook", 0)
        document.add_heading("Travel", 1)
        for cell, text in zip(document.add_table(2, 2)._cells, ["City", "Limit", "Oslo", "900"], strict=True):
            cell.text = text
        document.add_paragraph("Trains", "Clause")
        paragraph = document.add_paragraph("Go ")._p
        paragraph.append(parse_xml(f"<w:del {nsdecls('w')}><w:r><w:delText>first</w:delText></w:r></w:del>"))
        paragraph.append(parse_xml(f"<w:ins {nsdecls('w')}><w:r><w:t>second</w:t></w:r></w:ins>"))

    assert passages(word(fill), "word") == [
        Passage("City | Limit\nOslo | 900", "Handbook > Travel"),
        Passage("Go second", "Handbook > Travel > Trains"),
    ]


UNREADABLE = {
    "OCR": ("pdf", pdf("", "")),
    "password": ("pdf", pdf("Pay", password="open")),
    "not a sound PDF": ("pdf", pdf("Pay")[:200]),
    "not a Word file": ("word", b"\xd0\xcf\x11\xe0"),
    "Save it as UTF-8": ("text", "plain".encode("utf-16-le")),
    "private key": ("markdown", b"-----BEGIN RSA PRIVATE KEY-----\n" + b"A" * 64),
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_an_unreadable_document_names_the_cause(cause):
    kind, data = UNREADABLE[cause]
    with pytest.raises(Unreadable, match=cause):
        passages(data, kind)


@settings(max_examples=50)
@given(
    st.lists(st.tuples(st.sampled_from(["a", "天", " ", "\n", ". ", "。", "word "]), st.integers(1, 1200)), max_size=8)
)
def test_splitting_loses_nothing(runs):
    text = "".join(piece * times for piece, times in runs)
    pieces = list(split(text))

    assert "".join("".join(piece for _, piece in pieces).split()) == "".join(text.split())
    for line, piece in pieces:
        assert 0 < len(piece) <= PASSAGE_CHARS
        assert piece.split("\n")[0] in text.split("\n")[line - 1]


@pytest.mark.parametrize("text", ["# of seats", "Sum<br>---", "```", "~~~", "&lt;!-- note", "Title: Dr"])
def test_html_text_is_never_taken_for_markdown(text):
    first, second = passages(f"<p>{text}</p><p>Four</p><h2>Fees</h2><p>Ten</p>".encode(), "html")

    assert first == Passage(text.replace("<br>", "\n").replace("&lt;", "<") + "\n\nFour")
    assert second == Passage("Ten", "Fees")


@pytest.mark.parametrize(
    "heading",
    [
        '<h2>In C#<a href="#c">#</a></h2>',
        "<h2>In<br>C#</h2>",
        "<h2><div>In C#</div></h2>",
        '<h2><a href="http://localhost/">In C#</a></h2>',
    ],
)
def test_an_html_heading_is_its_words(heading):
    assert passages(f"{heading}Ten".encode(), "html") == [Passage("Ten", "In C#")]


def test_text_that_was_lost_in_decoding_is_reported():
    warnings = []
    passages(CHINESE.encode("utf-8-sig") + b"\xff", "text", warnings.append)
    passages("The sign \ufffd".encode(), "text", warnings.append)

    assert warnings == ["1 of its characters could not be decoded. Save it as UTF-8."]
    with pytest.raises(Unreadable, match="encoding could not be told"):
        passages("".encode("utf-8-sig") + CHINESE.encode("gbk"), "text")


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("10<sup>-3</sup> m<sup>2</sup>, H<sub>2</sub>O", "10⁻³ m², H₂O"),
        ("2<sup>n<b>+1</b></sup> 10<sup>1.5</sup> 1<sup>1</sup>/<sub>2</sub>", "2^(n+1) 10^(1.5) 1¹/₂"),
        ("1<sup>st</sup> V<sub>max</sub> in 2019<sup>[4]</sup><sup> </sup>", "1st Vmax in 2019[4]"),
        ("<s>50</s>40 <del>not </del>due", "~~50~~40 ~~not~~ due"),
        ('<i style="text-decoration: line-through">5</i>4<b style="vertical-align:super">2</b>', "~~5~~4²"),
    ],
)
def test_html_keeps_what_is_raised_lowered_or_struck_out(html, text):
    assert passages(f"<p>{html}</p>".encode(), "html") == [Passage(text)]


def test_word_keeps_what_is_raised_struck_out_or_a_symbol():
    def fill(document):
        document.styles.add_style("Low", WD_STYLE_TYPE.CHARACTER).font.subscript = True
        paragraph = document.add_paragraph("10")
        for text in ("1.", "5"):
            paragraph.add_run(text).font.superscript = True
        paragraph.add_run(" CO")
        paragraph.add_run("2", "Low")
        paragraph.add_run(" 50").font.strike = True
        paragraph.add_run("40 ").font.strike = False
        paragraph.add_run()._r.append(parse_xml(f'<w:sym {nsdecls("w")} w:font="Symbol" w:char="F06D"/>'))
        one, two = (f"<m:r><m:t>{digit}</m:t></m:r>" for digit in "12")
        formula = f"<m:f><m:num>{one}</m:num><m:den><m:sSup><m:e>{two}</m:e><m:sup>{two}</m:sup></m:sSup></m:den></m:f>"
        paragraph._p.append(parse_xml(f"<m:oMath {nsdecls('m')}>{formula}</m:oMath>"))

    assert passages(word(fill), "word") == [Passage("10^(1.5) CO₂ ~~50~~40 μ(1)/(2²)")]


@pytest.mark.parametrize(("size", "rise", "text"), [(8, 4, "10³"), (8, -3, "10₃"), (8, 0, "103"), (12, 2, "103")])
def test_a_pdf_keeps_small_figures_that_stand_off_the_line(size, rise, text):
    [passage] = passages(pdf(f"10) Tj /F {size} Tf 13.4 {rise} Td (3"), "pdf")

    assert passage.text == text
