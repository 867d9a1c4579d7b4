"""Keep a long conversation inside the model's context. The session keeps its full history."""

from ferrule.compaction.view import visible
from ferrule.compaction.window import Window

__all__ = ["Window", "visible"]
