"""Read CSV files and Excel workbooks as rows of text, the same way for batches, knowledge bases and attachments.

The content tells which of the two a file is, since exports are often misnamed. A file that cannot be read raises
`ConfigError`, in a sentence that begins with the `name` that was given.
"""

from __future__ import annotations

import csv
import io

from ferrule.errors import ConfigError
from ferrule.support.tables.delimited import read_csv
from ferrule.support.tables.sheet import Sheet
from ferrule.support.text import decode

_WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_WORKBOOK_TYPES = ("spreadsheetml", "ms-excel", "opendocument.spreadsheet")
_ZIP, _OLD_OFFICE = b"PK\3\4", b"\xd0\xcf\x11\xe0"


def is_workbook(name: str, media_type: str = "") -> bool:
    """Also true of the kinds that are not read, for which `as_text` names the remedy."""
    if name.lower().endswith((".csv", ".tsv")):  # browsers on Windows give these Excel's media type
        return False
    return name.lower().endswith(_WORKBOOK_ENDINGS) or any(kind in media_type for kind in _WORKBOOK_TYPES)


def is_packed(data: bytes) -> bool:
    """Whether a file begins as workbooks do."""
    return data.startswith((_ZIP, _OLD_OFFICE))


def read(data: bytes, name: str, column: str = "") -> list[Sheet]:
    """`column` is a name that the header is expected to have, which settles what separates a CSV file's cells."""
    if data.startswith(_OLD_OFFICE):
        raise ConfigError(f"{name} is an old .xls file, or has a password. Save it as .xlsx or CSV, without one.")
    if data.startswith(_ZIP):
        from ferrule.support.tables.workbook import read_sheets

        return read_sheets(data, name)
    if (text := decode(data)) is None:
        raise ConfigError(f"{name} is binary, and not a workbook. Save it as .xlsx, or as CSV in UTF-8.")
    if text.lstrip()[:14].lower().startswith(("<!doctype html", "<html", "<table", "<?xml")):
        raise ConfigError(f"{name} is a web page or XML. Open it in a spreadsheet, and save it as .xlsx or CSV.")
    return [read_csv(text, name, column)]


def as_text(data: bytes, name: str) -> str:
    """Each sheet as CSV, under its name."""
    text = io.StringIO()
    for sheet in read(data, name):
        if sheet.name:
            print(f"\n# Sheet: {sheet.name}{' (hidden, not read)' * sheet.is_hidden}", file=text)
        csv.writer(text, lineterminator="\n").writerows(row.cells for row in sheet.rows)
    return text.getvalue().lstrip("\n")
