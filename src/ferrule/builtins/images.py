"""Know a picture by its first bytes: names and labels lie, and a provider refuses a whole request for a wrong one."""

import re

_START = re.compile(rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF(?s:....)WEBP)")


def image_type(data: bytes) -> str | None:
    return f"image/{found.lastgroup}" if (found := _START.match(data)) else None
