"""`think`: room to reason between calls, for models that have none of their own."""

from ferrule.builtins import Surroundings
from ferrule.builtins.options import refuse_settings
from ferrule.tools import Tool, Toolset


async def think(thought: str) -> str:
    """Think a step through before you act. It fetches nothing and changes nothing.

    Args:
        thought: What you know so far, and what follows from it.
    """
    return "Noted."


class Think(Toolset):
    """A scratch note with no effect."""

    name = "think"

    def __init__(self, surroundings: Surroundings) -> None:
        refuse_settings(self.name, surroundings.settings)
        spellings = dict.fromkeys(("thoughts", "text", "note", "content"), "thought")
        super().__init__(tools=[Tool(function=think, read_only=True, parameter_aliases=spellings)])
