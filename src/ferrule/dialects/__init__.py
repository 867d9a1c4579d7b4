"""Tool calls written as text: reading them from any model, and prompting a model that has no tool support."""

from ferrule.dialects.dialect import Dialect, Writing
from ferrule.dialects.reader import Problem, Reply, ReplyReader, read_reply
from ferrule.dialects.registry import register

__all__ = ["Dialect", "Problem", "Reply", "ReplyReader", "Writing", "read_reply", "register"]
