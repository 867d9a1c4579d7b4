import io

import pytest
from openpyxl import Workbook

from ferrule.builtins.knowledge.documents import PASSAGE_CHARS, Unreadable, passages


def test_each_passage_of_a_sheet_has_the_header_and_names_its_rows():
    book, warnings = Workbook(), []
    book.active.title = "Stock"
    for row in ["Spring list"], [], ["Item", "Price"], *([f"part {at}", at] for at in range(4, 200)):
        book.active.append(row)
    book.create_sheet("Old").sheet_state = "hidden"
    book.save(file := io.BytesIO())

    title, *found = passages(file.getvalue(), "table", warnings.append)

    assert (title.text, title.place, len(found)) == ("Spring list", "sheet Stock, row 1", 3)
    for text, heading, place in found:
        header, *rows = text.split("\n")
        assert (header, heading) == ("Item | Price", "Stock > Spring list")
        assert place == f"sheet Stock, rows {rows[0].split()[1]}-{rows[-1].split()[1]}"
    assert "'Old'" in warnings[0]


def test_each_piece_of_a_long_cell_names_its_column_and_its_row():
    found = passages(f"Case;Notes\nA7;{'word ' * 900}".encode(), "table")

    assert sum(one.text.count("word") for one in found) == 900
    assert all(one.text.startswith("Case: A7\nNotes: word") and len(one.text) <= PASSAGE_CHARS for one in found)
    assert {one.place for one in found} == {"row 2"}


def test_exported_passwords_are_not_indexed():
    with pytest.raises(Unreadable, match="column of passwords"):
        passages(b"name,url,username,password\nShop,shop.example,me,hunter2", "table")
