"""Models, and the types for writing one. Name a shipped model as `provider:model` instead of importing it."""

from ferrule.messages import Conversation
from ferrule.models.base import Finish, Model, ModelSettings, Part, RawCall, Request

__all__ = ["Conversation", "Finish", "Model", "ModelSettings", "Part", "RawCall", "Request"]
