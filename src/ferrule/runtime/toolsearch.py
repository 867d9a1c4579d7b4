"""Offer a few of many tools, and a fixed pair through which the model finds and calls the rest."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import lru_cache
from itertools import count

from ferrule.errors import ToolError
from ferrule.runtime.toolbox import Offer
from ferrule.sessions.log import SessionLog
from ferrule.support.threads import in_thread
from ferrule.tools import Tool, Toolset
from ferrule.tools.index import ToolIndex
from ferrule.tools.names import Names
from ferrule.tools.schema import object_schema

FIRST_TOOLS, MOST_HITS = 8, 20


async def narrowed(offer: Offer, log: SessionLog) -> Offer:
    """The choice is made once, for the session's first request, so that the tool list stays the same."""
    memo = log.conversation.memo
    if (known := memo.get(narrowed)) and known[0] is offer:
        result: Offer = known[1]
        return result
    fixed = tuple(tool for tool in offer.shown if _stays_listed(tool, offer.owners[tool.name]))
    others = tuple(tool for tool in offer.shown if tool not in fixed)
    if log.run_state.tools is None:
        request = log.messages[0].text
        best = await in_thread(lambda: _index(others).search(request, FIRST_TOOLS))
        log.run_state.tools = [tool.name for tool in best]
    by_name = {tool.name: tool for tool in others}
    chosen = [by_name[name] for name in log.run_state.tools if name in by_name]
    search, caller = pair = _pair(others, _free("search_tools", offer), _free("call_tool", offer))
    result = replace(
        offer,
        shown=(*chosen, *pair, *fixed),
        names=Names([*offer.names.exact.values(), *pair]),
        owners=offer.owners | dict.fromkeys((search.name, caller.name), Toolset("tool_search", pair)),
        caller=caller,
    )
    memo[narrowed] = offer, result
    return result


def _stays_listed(tool: Tool, owner: Toolset) -> bool:
    return tool.is_always_listed or bool(owner.instructions and not owner.is_searchable)


@lru_cache(maxsize=8)
def _index(tools: tuple[Tool, ...]) -> ToolIndex:
    return ToolIndex(tools)


def _free(name: str, offer: Offer) -> str:
    return next(one for number in count() if (one := f"{name}{number or ''}") not in offer.owners)


@lru_cache(maxsize=8)
def _pair(tools: tuple[Tool, ...], search_name: str, call_name: str) -> tuple[Tool, Tool]:
    def search(query: str, limit: int = 5) -> str:
        hits = _index(tools).search(query, min(max(limit, 1), MOST_HITS))
        if not hits:
            return "No tool matches. Try other words for the action or its object."
        specs = "\n".join(json.dumps(tool.spec(), ensure_ascii=False) for tool in hits)
        return f"{specs}\nCall one through {call_name}."

    def call(name: str, arguments: object = None) -> None:
        raise ToolError(f"{call_name} cannot call itself. Give the name of a tool that {search_name} found.")

    finder = Tool(
        search_name,
        "Find more tools: only a few are listed. Search before you conclude that something cannot be done. "
        "query is a few words for what you want to do.",
        function=search,
        read_only=True,
    )
    caller = Tool(
        call_name,
        f"Call a tool that {search_name} found, with arguments that fit its parameters.",
        object_schema({"name": {"type": "string"}, "arguments": {"type": "object"}}, "name"),
        call,
        read_only=True,  # the tool that it names is the one that is judged
    )
    return finder, caller
