"""Models, and the types for writing one. Name a shipped model as `provider:model` instead of importing it."""

from ferrule.models.base import Conversation, Finish, Model, ModelSettings, Part, RawCall, Request

__all__ = ["Conversation", "Finish", "Model", "ModelSettings", "Part", "RawCall", "Request"]
