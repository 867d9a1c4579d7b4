"""Small PDF and Word files, and a short way to search."""

import io
from pathlib import Path

from docx import Document
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from ferrule.builtins.knowledge.search import search


def found(query, name="notes", limit=10):
    return [(Path(hit.file).name, hit.place) for hit in search(name, query, limit)]


def pdf(*pages, password=None, scans=()):
    def names(**entries):
        named = {key: NameObject(f"/{one}") if isinstance(one, str) else one for key, one in entries.items()}
        return DictionaryObject({NameObject(f"/{key}"): one for key, one in named.items()})

    writer = PdfWriter()
    for number, text in enumerate(pages, 1):
        page, content = writer.add_blank_page(600, 800), StreamObject()
        picture = "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI " if number in scans else ""
        content.set_data(f"{picture}BT /F 12 Tf 50 700 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = names(Font=names(F=names(Type="Font", Subtype="Type1", BaseFont="Helvetica")))
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(data := io.BytesIO())
    return data.getvalue()


def word(fill):
    fill(document := Document())
    document.save(data := io.BytesIO())
    return data.getvalue()
