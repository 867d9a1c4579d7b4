"""Put a running tool's question to the user, and check their answer."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import ferrule.support.threads as threads
from ferrule.errors import ToolError
from ferrule.events import ElicitationEvent
from ferrule.tools.definition import compile_schema
from ferrule.tools.faults import explain

log = logging.getLogger("ferrule")

Elicitor = Callable[[ElicitationEvent], Mapping[str, Any] | Awaitable[Mapping[str, Any] | None] | None]
"""Answers with the values that the question's schema asks for, or with None to decline."""


async def answer_of(elicit: Elicitor | None, question: ElicitationEvent) -> dict[str, Any] | None:
    if not elicit:
        log.warning("%s has a question, but nobody can be asked: %s", question.name, question.message)
        return None
    answer = await threads.call(elicit, question)
    if answer is None or answer is False:
        return None
    if not (answer is True or isinstance(answer, Mapping)):
        raise ToolError(f"The elicit callback must give a dict, or None to decline, not {type(answer).__name__}.")
    values = {} if answer is True else dict(answer)
    if faults := faults_of(question, values):
        raise ToolError(f"The user's answer does not fit the question of {question.name}:\n{faults}")
    return values


def faults_of(question: ElicitationEvent, answer: Mapping[str, Any]) -> str:
    """A line for each way in which the answer misses the question's schema."""
    if not (schema := question.schema):
        return ""
    try:
        faults = explain(compile_schema(schema, checks_formats=True).iter_errors(answer), schema)
    except ValueError as error:
        return f"- it is not valid JSON ({error})."
    return "\n".join(f"- {fault.path or 'the answer'}: {fault.text}" for fault in faults)
