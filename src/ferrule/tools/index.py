"""Find the few tools that fit a request, among many."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ferrule.errors import ConfigError, SchemaError, ToolError
from ferrule.ranking.blending import best, blend
from ferrule.ranking.bm25 import BM25
from ferrule.ranking.loading import load_embedder
from ferrule.ranking.terms import spell_out, terms
from ferrule.tools.definition import Tool
from ferrule.tools.schema import read_spec

MAX_QUERY = 4_000
"""In characters. A longer query is read at both ends, where people put the question."""
MAX_FIELD = 20_000
NAME_WEIGHT = 3.0
PARAMETER_WEIGHT = 0.5

_SAID_IN_SCHEMA = ("description", "enum", "const")
_NAMED_IN_SCHEMA = ("properties", "$defs", "definitions")


class ToolIndex:
    """A search index over the names, descriptions, hints, examples and parameters of tools. It is thread-safe.

    Args:
        tools: `Tool`s, or dicts with `name`, `description` and `parameters`.
        embeddings: Whether to search by meaning as well as by words. None does so if the `embeddings` extra is
            installed. A string is the name or the folder of an embedding model.
    """

    def __init__(self, tools: Iterable[Tool | Mapping[str, Any]], *, embeddings: bool | str | None = None) -> None:
        if not isinstance(tools, Iterable):
            raise ConfigError(f"Give ToolIndex a list of tools, not {type(tools).__name__}.")
        self._tools = [tool if isinstance(tool, Tool) else read_spec(tool) for tool in tools]
        texts = [_Text.of(tool) for tool in self._tools]
        self._words = BM25(text.counts() for text in texts)
        self._named: dict[str, list[int]] = {}
        for place, tool in enumerate(self._tools):
            self._named.setdefault(tool.name if isinstance(tool, Tool) else tool["name"], []).append(place)
        self._embedder = load_embedder(embeddings)
        if self._embedder:
            from ferrule.ranking.vector_cache import embed_all

            self._vectors = embed_all(self._embedder, [text.prose() for text in texts])

    def search(self, query: str, limit: int = 5) -> list[Tool]:
        """Return at most `limit` tools that match the query, the best first. Ties keep their original order."""
        if not isinstance(query, str):
            raise ConfigError(f"Give the query as text, not {type(query).__name__}.")
        if not isinstance(limit, int) or limit < 0:
            raise ConfigError(f"limit cannot be {limit!r}. Give the most tools to return, such as 5.")
        if len(query) > MAX_QUERY:
            query = f"{query[: MAX_QUERY // 2]} {query[-MAX_QUERY // 2 :]}"
        wanted = terms(query)
        scores = self._words.scores(wanted or terms(query, common=True))
        if wanted and self._embedder and self._embedder.reads(query):
            scores = blend(scores, self._vectors @ self._embedder.embed(query))
        for place in self._named.get(query.strip(), ()):
            scores[place] = float("inf")
        return [self._tool(place) for place in best(scores, limit)]

    def _tool(self, place: int) -> Tool:
        """Most mappings are never found, so their schemas are not compiled beforehand."""
        tool = self._tools[place]
        if not isinstance(tool, Tool):
            tool = self._tools[place] = _described(tool)
        return tool


class _Text(NamedTuple):
    names: str
    purpose: str
    parameters: str

    @classmethod
    def of(cls, tool: Tool | Mapping[str, Any]) -> _Text:
        if isinstance(tool, Tool):
            names, schema = [tool.name, tool.title, *tool.aliases], tool.parameters
            purpose = [tool.description, *tool.use_when, *(example.request for example in tool.examples)]
        else:
            names, purpose, schema = [tool["name"]], [tool["description"]], tool["parameters"]
        fields = names, purpose, _schema_texts(schema)
        return cls(*(" ".join(str(text) for text in field if text)[:MAX_FIELD] for field in fields))

    def counts(self) -> dict[str, float]:
        counts: dict[str, float] = defaultdict(float)
        for found, weight in (
            (terms(self.names, common=True), NAME_WEIGHT),  # a tool may be called `help`
            (terms(self.purpose), 1.0),
            (terms(self.parameters), PARAMETER_WEIGHT),
        ):
            for term in found:
                counts[term] += weight
        return counts

    def prose(self) -> str:
        return f"{spell_out(self.names)}: {self.purpose} {self.parameters}".strip()


def _schema_texts(schema: object) -> Iterator[str]:
    """Names, descriptions and choices, the outer ones first. Any shape will do, even one that holds itself."""
    nodes, seen = [("", schema)], set()
    for name, node in nodes:
        yield spell_out(name)
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, list | tuple):
            nodes += [("", child) for child in node]
        for key, value in node.items() if isinstance(node, Mapping) else ():
            if key in _SAID_IN_SCHEMA and not isinstance(value, Mapping):
                said = value if isinstance(value, list | tuple) else [value]
                yield from (one for one in said if isinstance(one, str))
            elif key in _NAMED_IN_SCHEMA and isinstance(value, Mapping):
                nodes += [(str(inner), child) for inner, child in value.items()]
            elif isinstance(value, Mapping | list | tuple):
                nodes.append(("", value))


def _described(spec: Mapping[str, Any]) -> Tool:
    def refuse(**arguments: object) -> None:
        raise ToolError(f"{spec['name']} is only a description: it has no function to call.")

    try:
        return Tool(spec["name"], spec["description"], spec["parameters"], refuse)
    except SchemaError:  # it can still be found
        return Tool(spec["name"], spec["description"], {}, refuse)
