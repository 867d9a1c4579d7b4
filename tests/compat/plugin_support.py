"""Load plugin files as a tool folder does, with nothing else in between."""

from pathlib import Path

from ferrule import Agent, Tool
from ferrule.compat.imports import import_plugin
from ferrule.compat.plugins import foreign_tools

SAMPLES = Path(__file__).parent / "plugins"


def found_in(path):
    found = foreign_tools(import_plugin(path), path)
    for one in found:
        if isinstance(one, Tool):
            one.prints_progress = True
    return found


async def call_in(path, name, arguments=None, **options):
    return await Agent(tools=found_in(path)).call_tool(name, arguments, **options)
