"""agent-brain's tool class."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from typing import Any

from ferrule.errors import SchemaError
from ferrule.tools import Tool


class BaseTool(ABC):
    """A tool written as a class, in the style of the agent-brain library. New code uses `tool`.

    Args:
        name: The name that the model calls it by.
        description: What it does, for the model to read.
        input_schema: The description of its arguments.
    """

    def __init__(self, name: str, description: str, input_schema: dict[str, Any]) -> None:
        self.name = name
        self.description = description
        self.input_schema = input_schema

    @abstractmethod
    async def execute(self, **kwargs: Any) -> Any:
        """Do the tool's work. The arguments arrive as keywords, and the result is converted with `str`."""

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """Return the description and the input schema, under the tool's name."""
        return {self.name: {"description": self.description, "input_schema": self.input_schema}}


def from_base_tool(source: BaseTool) -> Tool:
    if not all(hasattr(source, name) for name in ("name", "description", "input_schema")):
        raise SchemaError(f"{type(source).__name__} must call super().__init__(name, description, input_schema).")

    async def awaited(**arguments: Any) -> str:
        return str(await source.execute(**arguments))

    def blocking(**arguments: Any) -> str:
        return str(source.execute(**arguments))

    function = awaited if inspect.iscoroutinefunction(source.execute) else blocking
    return Tool(source.name, source.description, source.input_schema or {}, function)
