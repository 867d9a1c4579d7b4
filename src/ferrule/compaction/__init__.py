"""Keep a long conversation inside the model's context. The session keeps its full history."""

from ferrule.compaction.view import visible as visible
from ferrule.compaction.window import Window as Window
