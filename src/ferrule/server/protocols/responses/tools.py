"""The protocol's kinds of tools as plain functions, and their calls back in the kind that the caller expects."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from ferrule.messages import ToolCall
from ferrule.models.encoding import Json
from ferrule.server.bodies import validated
from ferrule.server.errors import invalid
from ferrule.server.gateway.turn import DeclaredTool, ToolChoice, arguments_text, input_text, text_tool
from ferrule.server.protocols.fields import MOST_TOOLS

SEARCH = "tool_search"
_QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}


class Kind(BaseModel):
    type: str = Field("function", min_length=1, max_length=200)
    execution: str | None = None


class Grammar(BaseModel):
    syntax: str = ""
    definition: str = ""


class Spec(Kind):
    name: str = Field(min_length=1, max_length=200)
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None
    defer_loading: bool | None = None
    format: Grammar | None = None
    tools: list[dict[str, Any]] = Field(default_factory=list)


class Offered(NamedTuple):
    spec: Spec
    namespace: Spec | None
    path: str


def flat_name(namespace: str | None, name: str) -> str:
    """It depends on no other tool, so a call in the history keeps its name when the tools change."""
    return f"{namespace.rstrip('_')}__{name}" if namespace else name


class Tools:
    """Those that a search finds go last, in the order found, so that all before them stay as they were."""

    def __init__(self, declared: list[Json]) -> None:
        self.offered: dict[str, Offered] = {}
        self.left_out: dict[str, None] = {}
        self.excluded: list[str] = []
        for name, one in self._read(declared, "tools"):
            if name in self.offered:
                raise invalid(f"{one.path}.name", f"{name!r} is there twice. Rename one.")
            self.offered[name] = one
        # A hosted search cannot be served, so without one by the caller nothing may wait to be found.
        if any(one.spec.type == SEARCH for one in self.offered.values()):
            self.offered = {name: one for name, one in self.offered.items() if not one.spec.defer_loading}

    def add(self, declared: list[Json], path: str) -> list[str]:
        """Offer these too, and give the names to call them by."""
        found = dict(self._read(declared, path))
        self.offered |= found
        return list(found)

    def choose(self, choice: Any) -> ToolChoice:
        flat = {short: name for name, short in self._short_names().items()}
        match choice:
            case None | "auto" | "none" | "required":
                return ToolChoice(choice or "auto")
            case {"type": "allowed_tools", "mode": "auto" | "required" as mode, "tools": list(allowed)}:
                names = {flat.get(name, name) for name in map(_named, allowed)}
                for name, one in list(self.offered.items()):
                    if not (name in names or (one.namespace and one.namespace.name in names)):
                        self.excluded += [name, self.offered.pop(name).spec.name]
                return ToolChoice(mode)
            case {"type": str(kind)} if kind in self.left_out:
                return ToolChoice("required", kind)
        if not (name := _named(choice)):
            raise invalid("tool_choice", 'give auto, none, required or {"type": "function", "name": ...}.')
        return ToolChoice("required", flat.get(name, name))

    def declared(self) -> list[DeclaredTool]:
        if len(self.offered) > MOST_TOOLS:
            raise invalid("tools", f"there are over {MOST_TOOLS:,}. Send fewer.")
        tools, introduced, short = [], set(), self._short_names()
        for name, (spec, namespace, _) in self.offered.items():
            description = spec.description or ""
            if namespace and namespace.description and namespace.name not in introduced:
                introduced.add(namespace.name)
                description = f"{description}\n\nAbout {namespace.name}: {namespace.description}".lstrip()
            aliases = (short[name],) if name in short else ()
            if spec.type == "custom":
                if (grammar := spec.format) and grammar.definition:
                    description += (
                        f"\n\nThe input is plain text in this {grammar.syntax} grammar:\n{grammar.definition}"
                    )
                tools.append(text_tool(name, description.lstrip())._replace(aliases=aliases))
            else:
                tools.append(DeclaredTool(name, description, spec.parameters or {}, bool(spec.strict), aliases))
        return tools

    def item_of(self, call: ToolCall) -> Json:
        spec, namespace, _ = self.offered.get(call.name) or (None, None, "")
        if spec and spec.type == SEARCH:
            return {"type": "tool_search_call", "call_id": call.id, "execution": "client", "arguments": call.arguments}
        item = {"call_id": call.id, "name": spec.name if spec else call.name}
        item |= {"namespace": namespace.name} if namespace else {}
        if not spec or spec.type != "custom":
            return {"type": "function_call", **item, "arguments": arguments_text(call)}
        return {"type": "custom_tool_call", **item, "input": input_text(call)}

    def _read(self, declared: list[Json], path: str, namespace: Spec | None = None) -> list[tuple[str, Offered]]:
        tools = []
        for index, sent in enumerate(declared):
            kind = validated(Kind, sent, at := f"{path}[{index}]")
            if kind.type == SEARCH and kind.execution == "client":
                search = sent | {"name": SEARCH, "parameters": sent.get("parameters") or _QUERY}
                tools.append((SEARCH, Offered(validated(Spec, search, at), None, at)))
            elif kind.type in ("function", "custom"):
                spec = validated(Spec, sent, at)
                tools.append(
                    (flat_name(namespace.name if namespace else None, spec.name), Offered(spec, namespace, at))
                )
            elif kind.type != "namespace":
                self.left_out[kind.type] = None
            elif namespace:
                raise invalid(f"{at}.type", "a namespace cannot hold another. Give them side by side.")
            else:
                spec = validated(Spec, sent, at)
                tools += self._read(spec.tools, f"{at}.tools", spec)
        return tools

    def _short_names(self) -> dict[str, str]:
        """Of the tools in namespaces, where the short name can mean no other."""
        uses = Counter(one.spec.name for one in self.offered.values())
        alone = {name: one.spec.name for name, one in self.offered.items() if uses[one.spec.name] == 1}
        return {name: short for name, short in alone.items() if short not in self.offered}


def _named(choice: Any) -> str:
    match choice:
        case {"type": "function" | "custom", "name": str(name), "namespace": str(namespace)}:
            return flat_name(namespace, name)
        case {"type": "function" | "custom" | "namespace", "name": str(name)}:
            return name
        case {"type": "tool_search"}:
            return SEARCH
    return ""
