"""Tools, toolsets, and what a running tool may use."""

from typing import TYPE_CHECKING

from ferrule.tools.concern import Concern
from ferrule.tools.context import Context
from ferrule.tools.definition import Example, Tool, tool
from ferrule.tools.toolset import Toolset

if TYPE_CHECKING:
    from ferrule.tools.index import ToolIndex

__all__ = ["Concern", "Context", "Example", "Tool", "ToolIndex", "Toolset", "tool"]


def __getattr__(name: str) -> "type[ToolIndex]":
    """The search needs NumPy, which `import ferrule` should not wait for."""
    if name != "ToolIndex":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ferrule.tools.index import ToolIndex

    return ToolIndex
