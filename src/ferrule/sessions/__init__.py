"""Conversations."""

from ferrule.sessions.session import Session

__all__ = ["Session"]
