"""ferrule joins any tool to any model."""

from importlib import import_module
from typing import TYPE_CHECKING

from ferrule.version import __version__

if TYPE_CHECKING:
    from ferrule.agents.agent import Agent, RunResult
    from ferrule.agents.brain import Brain
    from ferrule.agents.building import load_agent
    from ferrule.catalog.models import load_model
    from ferrule.compat.agent_brain import BaseTool
    from ferrule.errors import (
        ApprovalPending,
        ConfigError,
        FerruleError,
        LimitError,
        ModelError,
        SchemaError,
        StoreError,
        ToolError,
    )
    from ferrule.events import Answer, Event
    from ferrule.limits import Limits
    from ferrule.messages import AssistantMessage, File, Message, ToolCall, ToolResult, Usage, UserMessage
    from ferrule.models import Model, ModelSettings
    from ferrule.runtime.hooks import Hooks
    from ferrule.sessions import Session
    from ferrule.sources.mcp import McpServer
    from ferrule.sources.openapi import OpenApi
    from ferrule.tools import Context, Tool, Toolset, tool

__all__ = [
    "Agent",
    "Answer",
    "ApprovalPending",
    "AssistantMessage",
    "BaseTool",
    "Brain",
    "ConfigError",
    "Context",
    "Event",
    "FerruleError",
    "File",
    "Hooks",
    "LimitError",
    "Limits",
    "McpServer",
    "Message",
    "Model",
    "ModelError",
    "ModelSettings",
    "OpenApi",
    "RunResult",
    "SchemaError",
    "Session",
    "StoreError",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "Toolset",
    "Usage",
    "UserMessage",
    "__version__",
    "load_agent",
    "load_model",
    "tool",
]

_HOMES = {
    "agents.agent": ("Agent", "RunResult"),
    "agents.building": ("load_agent",),
    "agents.brain": ("Brain",),
    "catalog.models": ("load_model",),
    "compat.agent_brain": ("BaseTool",),
    "errors": (
        "ApprovalPending",
        "ConfigError",
        "FerruleError",
        "LimitError",
        "ModelError",
        "SchemaError",
        "StoreError",
        "ToolError",
    ),
    "events": ("Answer", "Event"),
    "limits": ("Limits",),
    "messages": ("AssistantMessage", "File", "Message", "ToolCall", "ToolResult", "Usage", "UserMessage"),
    "models": ("Model", "ModelSettings"),
    "runtime.hooks": ("Hooks",),
    "sessions": ("Session",),
    "sources.mcp": ("McpServer",),
    "sources.openapi": ("OpenApi",),
    "tools": ("Context", "Tool", "Toolset", "tool"),
}

if not TYPE_CHECKING:  # a type checker would take any misspelt name

    def __getattr__(name: str) -> object:
        """A name is imported at its first use, so that `ferrule --help` and a tool's file load only what they need."""
        if name in _HOMES:
            return import_module(f"ferrule.{name}")
        for module, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"ferrule.{module}"), name))
        raise AttributeError(f"module 'ferrule' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
