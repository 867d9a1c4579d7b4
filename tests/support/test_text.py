import gzip
import io
import pickle
import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.support.text import SAMPLE_BYTES, as_text, decode, encoding_of

NOISE = random.Random(1).randbytes(300)
TEXTS = [
    ("gbk", "你好"),
    ("gbk", "名称,数量\n苹果,3\n香蕉,5\n"),
    ("cp932", "C:\\データ\\表.txt を開く①\n"),
    ("cp1252", "It’s “fine”, José – 5 €\n"),
    ("cp1252", "Il file non è stato trovato, quindi la copia non è più disponibile.\n"),
    ("cp1251", "Привет, мир! Это проверка."),
]


def read_in_parts(data):
    text = as_text(io.BytesIO(data))
    return text and text.read()


@pytest.mark.parametrize("read", [decode, read_in_parts])
@pytest.mark.parametrize(("legacy", "text"), TEXTS)
def test_a_text_reads_the_same_in_every_encoding(read, legacy, text):
    marked = [f"\ufeff{text}".encode(name) for name in ("utf-8", "utf-16-le", "utf-16-be")]

    assert {read(data) for data in (text.encode(), text.encode(legacy), *marked)} == {text}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["Olá, José", "名称,数量\n苹果,3\n", "Привет\n", "a" + "🙂\n" * 3000], ids=len)
def test_utf16_needs_no_byte_order_mark(encoding, text):
    assert decode(text.encode(encoding)) == read_in_parts(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1252", ["naïve", "déjà vu", "è vero", "Noël", "½ cup", "price: 5£", "§ 12"]),
        ("gbk", ["# 注释\nx=1\n"]),
        ("cp1250", ["Michał", "Dvořák"]),
        ("cp1251", ["да"]),
    ],
)
def test_a_word_or_two_is_enough(encoding, texts):
    assert [decode(text.encode(encoding)) for text in texts] == texts


@pytest.mark.parametrize(("encoding", "text"), TEXTS[1:])
def test_a_long_start_in_ascii_does_not_hide_the_encoding(encoding, text):
    text = "def total(items):\n    return sum(item.price for item in items)\n" * 1000 + text * 5

    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("read", [decode, read_in_parts])
@pytest.mark.parametrize("rows", [30, 20_000])
@pytest.mark.parametrize(("encoding", "word"), [("gbk", "北京市朝阳区"), ("cp932", "東京都"), ("cp1252", "São Paulo")])
def test_one_word_among_ascii_tells_the_encoding(read, rows, encoding, word):
    text = "1,John Smith,London\n" * rows + f"2,Kim,{word}\n" + "3,Mary Jones,Leeds\n" * 30

    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
@pytest.mark.parametrize("shift", range(4))
def test_a_large_text_may_have_a_character_across_the_end_of_the_sample(encoding, shift):
    text = "a" * (2000 + shift) + "会议定于下周三上午十点举行。" * (SAMPLE_BYTES // 20)

    assert decode(text.encode(encoding)) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_valid_utf8_is_utf8(text):
    assert encoding_of(text.encode()) == "utf-8"


@pytest.mark.parametrize("text", ["", "\x1b[31mred\x1b[0m", "GIF89a is old", "+AGEAYgBj-", "<meta charset=gbk>你好"])
def test_utf8_that_looks_like_something_else_is_utf8(text):
    assert decode(text.encode()) == text


@pytest.mark.parametrize(
    "data",
    [
        b"a\0b",
        b"one\0two\0",
        b"\1\0\n\0\2\0",
        b"%PDF-1.4\n",
        b"\x89PNG\r\n\x1a\n",
        gzip.compress(b"abc"),
        pickle.dumps([2.5]),
        NOISE,
    ],
    ids=["nul", "names", "numbers", "pdf", "png", "gzip", "pickle", "noise"],
)
def test_binary_data_is_not_text(data):
    assert decode(data) is read_in_parts(data) is None


@pytest.mark.parametrize(
    ("data", "declared", "text"),
    [
        ("é".encode(), "ISO-8859-1", "Ã©"),
        ("hé".encode("utf-16-le"), "utf-16le", "hé"),
        ("表\\①".encode("cp932"), "Shift_JIS", "表\\①"),
        ("你好".encode() + b"\xff", "UTF-8", "你好\ufffd"),
        (b"abc", "hex", "abc"),
        (b"\0\1", "utf-8", None),
    ],
)
def test_a_declared_charset_is_honoured(data, declared, text):
    assert decode(data, declared) == text


def test_one_broken_byte_spoils_only_itself():
    text = "会议定于下周三上午十点举行。"

    assert decode(text.encode() + b"\xff" + text.encode()) == f"{text}\ufffd{text}"


def test_utf8_does_not_load_the_detector():
    code = "from ferrule.support.text import *; import sys; decode('é'.encode()); sys.exit('chardet' in sys.modules)"

    subprocess.run([sys.executable, "-c", code], check=True, timeout=30)
