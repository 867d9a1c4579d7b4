import csv
import io
import random
from datetime import datetime, time, timedelta
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

from ferrule.errors import ConfigError
from ferrule.support import tables
from ferrule.support.tables.formats import shown


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def zipped(parts):
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


def cells(data, column=""):
    return [row.cells for row in tables.read(data, "It", column)[0].rows]


@pytest.mark.parametrize(
    "data",
    [
        '\ufeffid,Preis\r\n007,"1,5 für Möbel"\r\n'.encode(),
        "id\tPreis\r\n007\t1,5 für Möbel\r\n".encode("utf-16"),
        "id;Preis;;\r\n;;;\r\n007;1,5 für Möbel;;\r\n".encode("cp1252"),
        "sep=:\rid:Preis\r007:1,5 für Möbel".encode(),
        'id, Preis\n\n007, "1,5 für Möbel"\n'.encode(),
    ],
)
def test_a_csv_file_reads_the_same_however_it_was_saved(data):
    assert cells(data) == [["id", "Preis"], ["007", "1,5 für Möbel"]]


def test_a_lone_column_keeps_its_commas_and_quotes():
    data = b'Prompt\nAdd 1,000, please\n"Hi," she said\n"Two\nlines"\n'
    assert cells(data, "prompt") == [["Prompt"], ["Add 1,000, please"], ['"Hi," she said'], ["Two\nlines"]]


@pytest.mark.parametrize("separator", ",;\t|")
def test_what_a_csv_writer_wrote_is_read_back(separator):
    draw = random.Random(separator)
    for _ in range(50):
        texts = ("x" + "".join(draw.choices('a,;\t|"\n é', k=draw.randrange(9))) for _ in range(5))
        rows = [["id", "prompt"], *([str(at), text] for at, text in enumerate(texts))]
        csv.writer(file := io.StringIO(), delimiter=separator).writerows(rows)
        assert cells(file.getvalue().encode(), "prompt") == cells(file.getvalue().encode()) == rows


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (4006381333931.0, "General", "4006381333931"),
        (7, "00000", "00007"),
        (0.125, "0%", "13%"),
        (-1234.5, "#,##0.00\\ [$€-407]", "-1,234.50 €"),
        (-5, '_("$"* #,##0.00_);[Red]_("$"* \\(#,##0.00\\);_("$"* "-"??_)', "$(5.00)"),
        (5551234567, "(000) 000-0000", "(555) 123-4567"),
        (2_500_000, '0.0#,,"M"', "2.5M"),
        (0.00012, "0.00E+00", "0.00012"),
        (True, "General", "TRUE"),
        (datetime(2024, 2, 1), "mm-dd-yy", "2024-02-01"),
        (datetime(2024, 2, 1), "mmm-yy", "2024-02"),
        (datetime(2024, 2, 1, 9, 30), "m/d/yy h:mm", "2024-02-01 09:30"),
        (time(9, 30, 5), "h:mm:ss", "09:30:05"),
        (timedelta(hours=26, minutes=5), "[h]:mm", "26:05"),
    ],
)
def test_a_value_is_shown_in_its_format(value, code, text):
    assert shown(value, code) == text


def test_a_workbook_is_given_sheet_by_sheet():
    book = Workbook()
    book.active.append(["a, b", 0.25, "=B1*2"])
    book.active["B1"].number_format = "0%"
    book.create_sheet("Old").append(["unseen"])
    book["Old"].sheet_state = "hidden"
    assert (
        tables.as_text(saved(book), "a.csv") == '# Sheet: Sheet\n"a, b",25%,=B1*2\n\n# Sheet: Old (hidden, not read)\n'
    )


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old .xls file, or has a password"),
        (lambda: zipped({"content.xml": ""}), "If it is .ods"),
        (lambda: saved(Workbook())[:900], "damaged"),
        (lambda: zipped({"xl/workbook.xml": "", "xl/sheet.png": " " * 51_000_000}), "may unpack to 50 MB"),
        (lambda: b"<html><table>", "web page"),
        (lambda: b'id,prompt\n1,"Cut\noff', "quote in line 2 that is never closed"),
    ],
)
def test_what_cannot_be_read_is_named(make, cause):
    with pytest.raises(ConfigError, match=cause):
        tables.read(make(), "a.xlsx")
