"""Find out which tools are available to one run at one step, by asking their `available` functions."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Sequence
from typing import Any

from ferrule.support.threads import in_thread
from ferrule.tools import Context, Tool

log = logging.getLogger("ferrule")


async def withheld(tools: Sequence[Tool], context: Context) -> frozenset[str]:
    """The names of the tools that are not. A function that several tools share is asked once."""
    askers = {id(tool.available): tool for tool in tools}
    answers = {key: _ask(tool, context) for key, tool in askers.items() if not tool.availability_blocks}
    if blocking := {key: tool for key, tool in askers.items() if key not in answers}:
        answers |= await in_thread(lambda: {key: _ask(tool, context) for key, tool in blocking.items()}, quick=True)
    for key, answer in answers.items():
        if inspect.isawaitable(answer):
            try:
                answers[key] = await answer
            except Exception:  # the user's code
                answers[key] = _failed(askers[key])
    return frozenset(tool.name for tool in tools if not answers[id(tool.available)])


def _ask(tool: Tool, context: Context) -> Any:
    try:
        return tool.ask_availability(context)
    except Exception:  # the user's code
        return _failed(tool)


def _failed(tool: Tool) -> bool:
    log.exception("%s is not offered, since its available function failed", tool.name)
    return False
