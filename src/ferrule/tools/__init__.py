"""Tools, toolsets, and what a running tool may use."""

from ferrule.tools.concern import Concern
from ferrule.tools.context import Context
from ferrule.tools.definition import Example, Tool, tool
from ferrule.tools.toolset import Toolset

__all__ = ["Concern", "Context", "Example", "Tool", "Toolset", "tool"]
