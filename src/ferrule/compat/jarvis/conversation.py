"""Jarvis's global state and its questions to the user. Here each belongs to the conversation of the running call."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, MutableSequence
from typing import Any

from ferrule.compat.jarvis.agent import Agent, current_call, running


def get_current_agent() -> Agent | None:
    return call.agent if (call := running.get()) else None


def get_current_agent_name() -> str:
    return agent.name if (agent := get_current_agent()) else ""


def get_agent(agent_name: str) -> Agent | None:
    return get_current_agent() if agent_name == get_current_agent_name() else None


class _Memories(MutableSequence[Any]):
    """Tools import this list once, yet one user's conversation must not see another's."""

    def __getitem__(self, index: Any) -> Any:
        return current_call().agent.short_term_memories[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        current_call().agent.short_term_memories[index] = value

    def __delitem__(self, index: Any) -> None:
        del current_call().agent.short_term_memories[index]

    def __len__(self) -> int:
        return len(current_call().agent.short_term_memories)

    def insert(self, index: int, value: Any) -> None:
        current_call().agent.short_term_memories.insert(index, value)


short_term_memories = _Memories()
add_short_term_memory, clear_short_term_memories = short_term_memories.append, short_term_memories.clear


def get_short_term_memories(tags: Collection[str] | None = None) -> list[dict[str, Any]]:
    """Those with any of the tags, the newest first."""
    found = [one for one in short_term_memories if not tags or set(tags) & set(one.get("tags", ()))]
    return sorted(found, key=lambda one: one.get("created_at", ""), reverse=True)


def user_confirm(tip: str, default: bool = True) -> bool:
    """Where nobody can be asked the answer is no, whatever the default."""
    return _answer(tip, None) is not None


def get_single_line_input(tip: str, default: str = "") -> str:
    schema = {"type": "object", "properties": {"answer": {"type": "string"}}}
    return str((_answer(tip, schema) or {}).get("answer") or default)


def get_multiline_input(tip: str, print_on_empty: bool = True) -> str:
    return get_single_line_input(tip)


def _answer(question: str, schema: dict[str, Any] | None) -> dict[str, Any] | None:
    if not (call := running.get()):
        return None
    return asyncio.run_coroutine_threadsafe(call.context.elicit(question, schema), call.loop).result()
