"""ferrule joins any tool to any model."""

from ferrule.agent import Agent, RunResult
from ferrule.agent_files import load_agent
from ferrule.brain import Brain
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
from ferrule.sessions import Session
from ferrule.tools import Context, Tool, Toolset, tool
from ferrule.version import __version__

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
    "LimitError",
    "Limits",
    "Message",
    "Model",
    "ModelError",
    "ModelSettings",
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
