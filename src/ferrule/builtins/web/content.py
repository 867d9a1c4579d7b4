"""Turn a download into what a model can take in: text, or a picture."""

from __future__ import annotations

import re
import time

from ferrule.builtins.images import image_type
from ferrule.builtins.web.download import Download, shown
from ferrule.errors import ToolError
from ferrule.messages import File
from ferrule.support.packages import install_remedy
from ferrule.support.redaction import describe
from ferrule.support.text import decode

_UNLABELLED = "application/octet-stream"


def readable(download: Download, deadline: float) -> str | File:
    """This blocks. `deadline` is on the monotonic clock."""
    url, data, media_type = shown(download.url), download.data, download.media_type
    if kind := image_type(data):
        return File(data, kind, re.sub(r"[^\w.-]", "_", download.url.name).strip(".")[-100:] or "image")
    if data.startswith(b"%PDF-"):
        return _pdf_text(data, url, deadline)
    looks_like_html = re.search(rb"(?i)<(!doctype html|html)", data[:200]) is not None
    is_html = "html" in media_type or (media_type == _UNLABELLED and looks_like_html)
    if (text := decode(data, download.charset)) is None:
        raise ToolError(f"{url} is a binary file ({media_type}, {len(data):,} bytes), which cannot be read as text.")
    if not text.strip():
        return "(The page is empty.)"
    if not is_html:
        return text
    from ferrule.builtins.web.markdown import to_markdown

    return to_markdown(text, url) or "(The page shows no text. It may need JavaScript, which is not run.)"


def _pdf_text(data: bytes, url: str, deadline: float) -> str:
    try:
        from ferrule.builtins.web.pdf import pages
    except ModuleNotFoundError as error:
        raise ToolError(f"{url} is a PDF, which needs pypdf. Tell the user. {install_remedy(error)}") from None
    texts = []
    try:
        for number, text, is_picture in pages(data):
            if time.monotonic() > deadline:  # the caller has given up, and a thread cannot be stopped from outside
                raise TimeoutError
            if is_picture:
                texts.append(f"[PDF page {number} is a picture, such as a scan, which is not read]\n{text}".strip())
            elif text:
                texts.append(f"[PDF page {number}]\n{text}")
    except TimeoutError:
        raise
    except Exception as error:
        raise ToolError(f"{url} is a damaged or locked PDF ({describe(error)}). Try another source.") from None
    return "\n\n".join(texts) or "(The PDF holds no text. It may be a scan.)"
