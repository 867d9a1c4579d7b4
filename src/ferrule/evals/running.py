"""Run the cases on one agent, with canned results in the place of calls that could change something."""

from __future__ import annotations

import copy
import logging
import shlex
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any, Literal

import ferrule.support.threads as threads
from ferrule.agents.agent import Agent
from ferrule.errors import LimitError, ModelError
from ferrule.evals.scoring import Call, Trial, has_right_arguments, has_right_tools
from ferrule.evals.suite import Case, Suite, canned
from ferrule.evals.texts import holds
from ferrule.events import DoneEvent, ToolCallEvent, ToolResultEvent
from ferrule.messages import AssistantMessage
from ferrule.runtime.rules import NO_RULES, Rules
from ferrule.runtime.run import Run
from ferrule.runtime.toolbox import Offer, Toolbox
from ferrule.sessions import Session
from ferrule.support.redaction import redact
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.toolset import BUILT_IN, forwards

log = logging.getLogger("ferrule")

_LASTING = ("key", "quota", "not_found", "unreachable")
_MOST_ERRORS_IN_A_ROW = 20


class _Watched(Toolset):
    """Stands for one tool of another toolset, and notes in `ran` the calls that reach it."""

    def __init__(self, tool: Tool, owner: Toolset, result: Callable[[], Any] | None, ran: set[str]) -> None:
        if result is not None:  # nothing will happen, so there is nothing to approve
            tool = copy.copy(tool)
            tool.needs_approval, tool.review, tool.preview = False, None, None
        super().__init__(owner.name, [tool])
        self.instructions, self.part_of = owner.instructions, owner
        self._tool, self._owner, self._result, self._ran = tool, owner, result, ran

    async def call_tool(self, name: str, arguments: Mapping[str, Any], context: Context) -> Any:
        self._ran.add(context.call_id)
        if self._result is not None:
            return self._result()
        if forwards(self._owner):
            return await threads.call(self._owner.call_tool, name, arguments, context)
        return await self._tool.run(arguments, context)


class StandIns:
    """Decides which tools do not really run. `flags` are the rules that were given for this very eval."""

    def __init__(self, flags: Rules = NO_RULES, *, has_default_tools: bool = False) -> None:
        self._flags, self._has_default_tools = flags, has_default_tools
        self._told: set[str] = set()

    def result_of(self, tool: Tool, owner: Toolset, suite: Suite, case: Case) -> Callable[[], Any] | None:
        if (given := (suite.results | case.results).get(tool.name)) is not None:
            return partial(canned, given)
        if self._flags.allows(tool, owner) or (tool.read_only and not tool.delegates) or _runs_scripts(owner):
            return None
        is_on_trial = tool.name in (call.tool.text() for call in case.calls) and not self._has_default_tools
        if is_on_trial and owner.source != BUILT_IN and not tool.delegates:
            return None
        return partial(self._pretend, tool.name)

    def _pretend(self, name: str) -> str:
        if name not in self._told:
            self._told.add(name)
            remedy = f"Give it a result under `results`, or let it run with --allow {shlex.quote(name)}."
            log.warning('%s could change something, so it did not run, and the model was told "ok". %s', name, remedy)
        return "ok"


def _runs_scripts(owner: Toolset) -> bool:
    """A script does nothing but call the run's tools, and each of those is judged, and scored, by itself."""
    return (owner.name, owner.source) == ("code_mode", BUILT_IN)


async def run_suite(
    suite: Suite, agent: Agent, repeats: int, stand_ins: StandIns | None = None
) -> AsyncGenerator[Trial, None]:
    """After an error that would only come again, such as a wrong key, the model is not asked any more."""
    offer, lasting, errors = await agent.as_config().toolbox.offer(), None, 0
    stand_ins = stand_ins or StandIns()
    for case in suite.cases:
        for _ in range(repeats):
            try:
                yield _unanswered(case, lasting) if lasting else await _trial(suite, case, agent, offer, stand_ins)
                errors = 0
            except ModelError as error:
                errors += 1
                lasting = error if error.kind in _LASTING or errors >= _MOST_ERRORS_IN_A_ROW else None
                yield _unanswered(case, error)


def _unanswered(case: Case, error: ModelError) -> Trial:
    return Trial(case, "error", problem=redact(str(error)))


async def _trial(suite: Suite, case: Case, agent: Agent, offer: Offer, stand_ins: StandIns) -> Trial:
    tools, session = offer.names.exact, Session()
    ran: set[str] = set()
    names = list(tools if case.tools is None else dict.fromkeys(entry.text() for entry in case.tools))
    offered = [(tools[name], offer.owners[name]) for name in names]
    watched = [_Watched(tool, owner, stand_ins.result_of(tool, owner, suite, case), ran) for tool, owner in offered]
    config = agent.as_config().replace(toolbox=Toolbox(watched, agent.as_config().rules, {}))
    scripts = {tool.name for tool, owner in offered if _runs_scripts(owner)} - {one.tool.text() for one in case.calls}
    made: dict[str, ToolCallEvent] = {}
    calls, answer, problem, tokens = [], "", "", None
    try:
        async with aclosing(Run(config, session).stream(case.prompt)) as events:
            async for event in events:
                if event.parent and not (event.agent in scripts and event.parent in made):
                    continue
                if isinstance(event, ToolCallEvent):
                    made[event.id] = event
                elif isinstance(event, ToolResultEvent) and event.name not in scripts:
                    one, has_run = made[event.id], event.id.removeprefix(f"{event.parent}/") in ran
                    if has_run or not event.ok:  # any other is ferrule's own, such as tool search
                        ending = has_run, event.ok, event.text
                        calls.append(Call(one.name, one.arguments, one.repairs, one.dialect, *ending))
                elif isinstance(event, DoneEvent):
                    answer, tokens = event.text, event.usage.total_tokens
    except LimitError as error:
        problem = str(error)
    replies = [message for message in session.messages if isinstance(message, AssistantMessage) and message.model]
    scores = (
        has_right_tools(case, calls),
        has_right_arguments(case, calls, tools) if case.calls else None,
        all(holds(answer, text) for text in case.answer) if case.answer else None,
    )
    if not (problem or answer.strip()):
        problem = "The answer is empty."
    if tokens is None:
        tokens = sum(reply.usage.total_tokens for reply in replies)
    outcome: Literal["failed", "passed"] = "failed" if problem or False in scores else "passed"
    return Trial(case, outcome, *scores, tuple(calls), answer, problem, len(replies), tokens)
