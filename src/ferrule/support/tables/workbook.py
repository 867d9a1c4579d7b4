"""Read an .xlsx file with openpyxl, which unlike the faster readers tells how each number is shown."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Iterator
from itertools import repeat
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from ferrule.errors import ConfigError
from ferrule.support.redaction import describe
from ferrule.support.tables.formats import shown
from ferrule.support.tables.sheet import Formula, Sheet, filled_rows

MAX_UNPACKED_BYTES = 50_000_000
MAX_CELLS = 5_000_000
_MAY_LACK_A_RESULT = re.compile(rb"[/:]f>\s*<(/|(\w+:)?v(\s*/>|>0?<))")


def read_sheets(data: bytes, name: str) -> list[Sheet]:
    warnings.filterwarnings("ignore", module="openpyxl")  # about what it would lose in saving
    try:
        return _Workbook(data, name).sheets()
    except ConfigError:
        raise
    except Exception as error:  # a damaged file can make the library raise anything
        raise ConfigError(f"{name} is a damaged workbook ({describe(error)}). Save it again as .xlsx or CSV.") from None


class _Workbook:
    def __init__(self, data: bytes, name: str) -> None:
        self._name, self._cells, self._characters = name, 0, 0
        with ZipFile(io.BytesIO(data)) as archive:
            if not (main := [part for part in archive.namelist() if part.endswith("workbook.xml")]):
                raise ConfigError(f"{name} is not an .xlsx workbook. If it is .ods or .xlsb, save it as .xlsx or CSV.")
            # Pictures are not read, and are already compressed.
            parts = [
                one for one in archive.infolist() if ".xml" in one.filename or one.file_size > 2 * one.compress_size
            ]
            self._check_size(sum(part.file_size for part in parts), 0)
            elements, may_lack_results = 0, False
            for xml in map(archive.read, parts):
                elements += xml.count(b"<") - xml.count(b"</")
                may_lack_results = may_lack_results or bool(_MAY_LACK_A_RESULT.search(xml))
            self._check_size(0, elements)
            # XlsxWriter stores 0 for each result, and asks the spreadsheet to calculate.
            self._no_results = (None, 0) if b'fullCalcOnLoad="1"' in archive.read(main[0]) else (None,)
        self._values = load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        self._formulas = load_workbook(io.BytesIO(data), read_only=True, keep_links=False) if may_lack_results else None

    def sheets(self) -> list[Sheet]:
        return [
            Sheet(sheet.title, list(filled_rows(self._records(sheet))))
            if sheet.sheet_state == "visible"
            else Sheet(sheet.title, [], is_hidden=True)
            for sheet in self._values.worksheets
        ]

    def _records(self, sheet: Any) -> Iterator[list[str]]:
        formulas = _rows(self._formulas[sheet.title]) if self._formulas else repeat(())
        for cells, sources in zip(_rows(sheet), formulas, strict=False):
            texts = ["" if cell.value is None else _text(cell) for cell in cells]
            for at, source in enumerate(sources):
                if source.data_type == "f" and cells[at].data_type == "n" and cells[at].value in self._no_results:
                    texts[at] = Formula(getattr(source.value, "text", source.value))
            # A small file can name a far cell, or one long text many times.
            self._cells += len(texts) or 1
            self._characters += sum(map(len, texts))
            self._check_size(self._characters, self._cells)
            yield texts

    def _check_size(self, size: int, cells: int) -> None:
        if size > MAX_UNPACKED_BYTES or cells > MAX_CELLS:
            raise ConfigError(
                f"{self._name} is too large: a workbook may unpack to {MAX_UNPACKED_BYTES // 10**6} MB and span "
                f"{MAX_CELLS:,} cells. Split it, or save it as CSV."
            )


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs state a wrong size
    return sheet.iter_rows()


def _text(cell: Any) -> str:
    if isinstance(cell.value, str):
        return unescape(cell.value).replace("\r\n", "\n")
    return shown(cell.value, cell.number_format)
