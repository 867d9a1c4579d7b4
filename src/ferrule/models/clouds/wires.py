"""What changes in a protocol when a cloud serves it."""

from __future__ import annotations

from typing import ClassVar
from urllib.parse import urlsplit

import orjson

from ferrule.models.anthropic import AnthropicWire
from ferrule.models.base import Request
from ferrule.models.encoding import Json, dumps
from ferrule.models.wire import Wire

_LAST_BLOCK_END = b"}]}]"


class CloudWire(Wire):
    """No cloud lists its models beside the paths that serve them."""

    key_header = "authorization"

    def root(self, version: str = "") -> str:
        """The server's URL, less the part that each protocol adds for itself."""
        try:
            url = urlsplit(self.target.url.strip())
        except ValueError:  # the transport says what is wrong with it
            return self.target.url
        path = url.path.rstrip("/")
        for ending in ("/v1", "/v1beta1", "/openai", "/anthropic"):
            path = path.removesuffix(ending)
        return url._replace(path=path + version).geturl()

    async def check(self) -> str:
        self.endpoint  # noqa: B018 - it checks the URL
        if not isinstance(self.target.key, str):
            await self.target.key(None)
        return "has credentials. Only a request shows whether they are accepted"

    async def context_length(self) -> int | None:
        return None

    def remedies(self) -> dict[str, str]:
        wrong = f"Check the model's name, {self.target.model!r}, and that the account may use it in this region."
        return super().remedies() | {"not_found": wrong, "unreachable": "Check the region and the network."}


class CloudClaudeWire(CloudWire, AnthropicWire):
    version: ClassVar[str] = ""
    """Where the model is named in the path, the API's version goes in the body in its place."""

    def write_body(self, request: Request) -> Json:
        body = super().write_body(request)
        # The clouds refuse a mark on the whole request, so it goes on the last block.
        if (mark := body.pop("cache_control", None)) and request.messages and request.messages[-1].role != "assistant":
            opened = dumps(body["messages"]).removesuffix(_LAST_BLOCK_END)
            body["messages"] = orjson.Fragment(b'%b,"cache_control":%b%b' % (opened, dumps(mark), _LAST_BLOCK_END))
        if self.version:
            del body["model"]
            body["anthropic_version"] = self.version
        return body
