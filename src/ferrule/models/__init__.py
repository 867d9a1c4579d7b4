"""Models, and the types for writing one. Name a shipped model as `provider:model` instead of importing it."""

from ferrule.messages import Conversation, RawCall
from ferrule.models.base import Finish, Model, ModelSettings, Part, Profile, Request

__all__ = ["Conversation", "Finish", "Model", "ModelSettings", "Part", "Profile", "RawCall", "Request"]
