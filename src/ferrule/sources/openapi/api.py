"""One document's operations as tools."""

from __future__ import annotations

import copy
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from typing import Any

from yarl import URL

from ferrule.errors import ConfigError, ToolError
from ferrule.messages import File
from ferrule.sources.openapi.credentials import Credential, Credentials, how_to_sign_in
from ferrule.sources.openapi.document import Document, Json
from ferrule.sources.openapi.encoding import build_request
from ferrule.sources.openapi.http import Reply, same_site, send
from ferrule.sources.openapi.operations import (
    VARIABLE,
    Namer,
    Operation,
    is_lost_in_ascii,
    operations_of,
    read_operation,
    tool_name,
)
from ferrule.sources.openapi.schemas import Schemas
from ferrule.sources.specs import OpenApiSource
from ferrule.support.redaction import describe, redact
from ferrule.support.text import decode
from ferrule.tools import Tool
from ferrule.tools.concern import review_keys
from ferrule.tools.output import as_lines

Result = str | File | list[str | File]

MAX_REPLY_BYTES = 16 * 1024 * 1024
MAX_ERROR_CHARS = 4000
MAX_DESCRIPTION_CHARS = 1024  # some providers refuse more
_TEXT = re.compile(
    r"^text/|[/+-](json|jsonl|ndjson|xml|yaml|javascript|urlencoded|toml|sql|csv|graphql|turtle|bibtex)$"
)


class Api:
    """`faults` says what was left out and why, by the operation's name, or under "" for the whole."""

    def __init__(self, source: OpenApiSource, document: Document, url: URL | None, credentials: Credentials) -> None:
        self._source, self._document, self._url, self._credentials = source, document, url, credentials
        self._schemas, self._names = Schemas(document), Namer()
        self._paths = {
            path: item for path, item in document.follow(document.root.get("paths")).items() if path[:1] == "/"
        }
        self._unused = {*source.include, *source.exclude}
        self.tools: list[Tool] = []
        self._targets: dict[str, tuple[Operation, URL, list[Credential]]] = {}
        self.lacking: dict[str, str] = {}
        """How to give the credentials that an operation demands, where there are none."""
        self.faults: list[tuple[str, str]] = []
        for path, item in self._paths.items():
            with self._alone(path):
                self._add_path(path, document.follow(item))
        for pattern in sorted(self._unused):
            self.faults.append(("", f"the pattern {pattern!r} matches no operation. Correct include or exclude."))
        if not (self.tools or self.faults):
            self.faults.append(("", "it offers no operation. Check its `paths`, and include and exclude."))
        if not self.tools and len(self.faults) > 1 and len(reasons := {reason for _, reason in self.faults}) == 1:
            self.faults = [("", reasons.pop())]

    def tools_with(self, credentials: Credentials) -> list[Tool]:
        """The same tools, sending one user's headers."""
        tools = [copy.copy(tool) for tool in self.tools]
        for tool in tools:
            tool.function = self._caller(tool.name, credentials.headers, credentials.secrets)
        return tools

    @contextmanager
    def _alone(self, name: str) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self.faults.append((name, str(error)))
        except (TypeError, AttributeError, LookupError, ValueError, RecursionError) as error:  # any value, anywhere
            self.faults.append((name, f"it does not follow OpenAPI 3 ({describe(error)}). Correct or exclude it."))

    def _add_path(self, path: str, item: Json) -> None:
        item = item | (operations := operations_of(item))
        for method in operations:
            spec = item[method] if isinstance(item[method], dict) else {}
            operation_id = str(spec.get("operationId") or "")
            name = self._names.take(tool_name(method, path, operation_id))
            with self._alone(name):
                tags = [f"tag:{tag}" for tag in spec.get("tags") or ()]
                if self._is_wanted([name, operation_id or name, path, f"{method.upper()} {path}", *tags]):
                    self.tools.append(self._tool(name, method, path, item))

    def _is_wanted(self, labels: list[str]) -> bool:
        include, exclude = self._source.include, self._source.exclude
        hits = {pattern for pattern in (*include, *exclude) if any(fnmatchcase(label, pattern) for label in labels)}
        self._unused -= hits
        return hits.isdisjoint(exclude) and bool(hits or not include)

    def _tool(self, name: str, method: str, path: str, item: Json) -> Tool:
        spec = self._document.follow(item[method])
        server = self._server(spec.get("servers") or item.get("servers") or self._document.root.get("servers"))
        credentials = [*self._login(server), *self._credentials.for_operation(self._document, spec)]
        supplied = {(credential.place, credential.name.lower()) for credential in credentials}
        operation = read_operation(self._document, self._schemas, method, path, item, supplied)
        self._targets[name] = operation, server, credentials
        if not credentials and (remedy := how_to_sign_in(self._document, spec)):
            self.lacking[name] = remedy
        texts = [str(spec.get(key) or item.get(key) or "").strip() for key in ("summary", "description")]
        if is_lost_in_ascii(operation_id := str(spec.get("operationId") or "")):
            texts.insert(0, operation_id)
        description = "\n".join(dict.fromkeys(filter(None, texts))) or f"{operation.method} {path}"
        description = ("Deprecated. " if spec.get("deprecated") else "") + description
        # JSON can spell half of a surrogate pair, which would spoil every request to the model.
        description = description[:MAX_DESCRIPTION_CHARS].encode(errors="replace").decode()
        safe = method == "get"
        return Tool(
            name,
            description,
            operation.parameters,
            self._caller(name, (), set()),
            read_only=safe,
            needs_approval=not safe,
            review=review_keys,
            parameter_aliases=operation.aliases,
        )

    def _caller(self, name: str, headers: Sequence[Credential], hidden: set[str]) -> Callable[..., Awaitable[Result]]:
        operation, server, credentials = self._targets[name]
        paths, secrets, lacking = self._paths, self._credentials.secrets, self.lacking.get(name, "")

        async def call(**arguments: Any) -> Result:
            try:
                request = build_request(operation, server, arguments, paths)
                reply = await send(request, [*credentials, *headers], MAX_REPLY_BYTES)
                # A link to the next page often repeats the key in the query.
                return _result(reply, redact(_header_lines(reply, operation), *secrets, *hidden), lacking)
            except ToolError as error:
                raise ToolError(redact(str(error), *secrets, *hidden)[:MAX_ERROR_CHARS]) from None

        return call

    def _server(self, servers: list[Json] | None) -> URL:
        if self._source.base_url:
            return http_url(self._source.base_url, "base_url is not an HTTP URL. Give one such as https://host/v1.")
        server = servers[0] if servers else {}
        defaults = {name: str(variable["default"]) for name, variable in (server.get("variables") or {}).items()}
        text = VARIABLE.sub(lambda found: defaults.get(found[1], found[0]), server.get("url") or "/")
        if self._url and "{" not in text:
            text = str(self._url.with_user(None).with_query(None).join(URL(text)))
        return http_url(text, f"the document gives no whole address for the API, only {text!r}. Set base_url.")

    def _login(self, server: URL) -> list[Credential]:
        shared = self._credentials.in_url(self._url) if self._url and same_site(self._url, server) else []
        return self._credentials.in_url(server) or shared


def http_url(text: str, otherwise: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and "{" not in url.host + url.path:
            return url
    raise ConfigError(otherwise)


def _header_lines(reply: Reply, operation: Operation) -> str:
    lines = "\n".join(f"{name}: {value}" for name, value in reply.headers if name.lower() in operation.reply_headers)
    return lines.encode(errors="replace").decode()  # aiohttp keeps bytes that are no UTF-8 as surrogates


def _result(reply: Reply, headers: str, lacking: str) -> Result:
    content = reply.content
    text = decode(content.data, reply.charset) if _TEXT.search(content.media_type) else None
    result = content if text is None else text
    if reply.status >= 300:
        advice = " Check auth and headers in this API's settings." if reply.status == 401 else ""
        if lacking and reply.status in (401, 403):
            advice = f" {lacking}"
        raise ToolError(as_lines(f"The API answered {reply.status_line}.{advice}", headers, str(result)).strip())
    if not content.data:
        return as_lines(reply.status_line, headers)
    if not headers:
        return result
    return [result, headers] if isinstance(result, File) else f"{result}\n\n{headers}"
