"""Which of a request's tools the model is offered."""

from __future__ import annotations

from ferrule.server.errors import invalid
from ferrule.server.gateway.turn import DeclaredTool
from ferrule.server.protocols.fields import MOST_TOOLS
from ferrule.server.protocols.messages.blocks import Content, value_of


class Tools:
    """A deferred tool is offered once the conversation has loaded it, after the others, whose order stays."""

    def __init__(self, declared: list[object]) -> None:
        self.left_out: list[str] = []
        self._known: dict[str, tuple[DeclaredTool, str]] = {}
        self._loaded: dict[str, None] = {}
        self.removed: set[str] = set()
        self._server_searches = False
        for index, tool in enumerate(declared):
            self._declare(tool, f"tools[{index}]", may_replace=False)

    def follow(self, content: Content) -> None:
        for change, tool, where in content.tool_changes:
            if "definition" in tool:
                name = self._declare(tool["definition"], f"{where}.definition", may_replace=True)
            else:
                name = value_of(tool, "name", str, where, "")
            if change == "tool_removal":
                self.removed.add(name)
            else:
                self.removed.discard(name)
                self._loaded[name] = None
        for call in content.calls:  # compaction may have dropped the search that found it
            self._loaded[call.name] = None

    def offered(self, chosen: str | None) -> list[tuple[DeclaredTool, str]]:
        """Each with its place in the request. Anthropic's search cannot run here, so with that, none is deferred."""
        names = self._known if self._server_searches else self._loaded | {chosen or "": None}
        offered = [self._known[name] for name in names if name in self._known and name not in self.removed]
        if len(offered) > MOST_TOOLS:
            raise invalid("tools", f"there are over {MOST_TOOLS:,}. Send fewer, or defer some.")
        return offered

    def _declare(self, tool: object, where: str, *, may_replace: bool) -> str:
        if not isinstance(tool, dict):
            raise invalid(where, "give an object with a name and an input_schema.")
        kind = value_of(tool, "type", str, where, "custom")
        if kind == "function" and "input_schema" not in tool:
            raise invalid(where, "this is OpenAI's shape of a tool. Give a name and an input_schema.")
        if kind != "custom" and "input_schema" not in tool:  # only Anthropic has its schema, or runs it
            self._server_searches |= kind.startswith("tool_search_tool")
            self.left_out.append(value_of(tool, "name", str, where, kind))
            return self.left_out[-1]
        name = value_of(tool, "name", str, where)
        if not 0 < len(name) <= 200:
            raise invalid(f"{where}.name", "give 1 to 200 characters.")
        if name in self._known and not may_replace:
            raise invalid(f"{where}.name", f"{name!r} is there twice. Rename one.")
        description, schema = value_of(tool, "description", str, where, ""), value_of(tool, "input_schema", dict, where)
        self._known[name] = DeclaredTool(name, description, schema, value_of(tool, "strict", bool, where, False)), where
        if not value_of(tool, "defer_loading", bool, where, False):
            self._loaded[name] = None
        return name
