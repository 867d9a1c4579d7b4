"""Decode a server's JSON so that the SDK can parse it.

JavaScript cuts a text between the halves of an emoji, and writes the half as an escape. The SDK refuses a whole message
over that, before any middleware sees it. Here the half becomes U+FFFD, as a byte that is no UTF-8 does.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import AsyncIterator
from typing import Any

import httpx2

ENCODING = "ferrule_json"
"""The name of this codec, since a name is all that the SDK's stdio transport takes."""

_HIGH, _LOW, _BEGUN = r"\\ud[89ab][0-9a-f]{2}", r"\\ud[c-f][0-9a-f]{2}", r"\\(?:u[0-9a-f]{0,3})?"
_ESCAPE = re.compile(
    rf"(?=\\)(?:\\\\|{_HIGH}{_LOW}|(?P<unfinished>{_HIGH}(?:{_BEGUN})?\Z|{_BEGUN}\Z)|(?P<half>{_HIGH}|{_LOW}))",
    re.IGNORECASE,
)


class _Decoder(codecs.IncrementalDecoder):
    def __init__(self, errors: str = "replace") -> None:
        super().__init__(errors)
        self._utf8, self._held = codecs.getincrementaldecoder("utf-8")(errors), ""

    def decode(self, input: Any, final: bool = False) -> str:
        text, self._held = self._held + self._utf8.decode(input, final), ""
        if "\\ud" in text or "\\uD" in text or "\\" in text[-6:]:
            text = _ESCAPE.sub(self._mended, text)
        return text + self._held if final else text

    def _mended(self, found: re.Match[str]) -> str:
        if found["unfinished"]:
            self._held = found[0]
            return ""
        return "\ufffd" if found["half"] else found[0]


class _MendedStream(httpx2.AsyncByteStream):
    def __init__(self, original: httpx2.Response) -> None:
        self._original = original

    async def __aiter__(self) -> AsyncIterator[bytes]:
        decoder = _Decoder()
        async for chunk in self._original.aiter_bytes():
            yield decoder.decode(chunk).encode()
        yield decoder.decode(b"", final=True).encode()

    async def aclose(self) -> None:
        await self._original.aclose()


async def mend_body(response: httpx2.Response) -> None:
    """A hook for responses. Their body is decompressed on the way."""
    original = httpx2.Response(
        response.status_code, headers=response.headers, stream=response.stream, request=response.request
    )
    response.stream = _MendedStream(original)
    response.headers.pop("content-encoding", None)


_UTF8 = codecs.lookup("utf-8")
codecs.register({ENCODING: codecs.CodecInfo(_UTF8.encode, _UTF8.decode, incrementaldecoder=_Decoder)}.get)
