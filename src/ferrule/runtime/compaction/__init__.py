"""Keep a long conversation inside the model's context. The session keeps its full history."""

from ferrule.runtime.compaction.view import visible as visible
from ferrule.runtime.compaction.window import Window as Window
