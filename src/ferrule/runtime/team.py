"""Other agents as tools. A member runs inside its lead's call, under the lead's rules and budget."""

from __future__ import annotations

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import aclosing

from ferrule.errors import ApprovalPending, ConfigError, FerruleError, ModelError, ToolError
from ferrule.events import DoneEvent
from ferrule.models.base import AFTER_REFUSAL
from ferrule.runtime.config import AgentConfig
from ferrule.runtime.run import Lead, Run
from ferrule.sessions import Session
from ferrule.support.threads import in_thread
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.names import fold
from ferrule.tools.schema import object_schema
from ferrule.tools.toolset import BUILT_IN

_INSTRUCTION = {"type": "string", "description": "The whole task. The agent sees nothing of this conversation."}


class AgentLike(ABC):
    """An `Agent`, as far as a team knows one."""

    @abstractmethod
    def as_config(self) -> AgentConfig: ...

    @abstractmethod
    async def aclose(self) -> None: ...


class Member:
    """An agent that is built when it is first needed, so that teams may name each other."""

    def __init__(self, name: str, description: str, build: Callable[[], AgentLike]) -> None:
        self.name, self.description = name, " ".join(description.split())
        self._build, self._building = build, threading.Lock()
        self._agent: AgentLike | None = None

    @classmethod
    def of(cls, agent: AgentLike) -> Member:
        config = agent.as_config()
        return cls(config.name, config.description, lambda: agent)

    async def answer(self, instruction: str, context: Context) -> str:
        """Its session is kept under the id of the call, so a second try resumes it and repeats nothing."""
        if not isinstance(lead := context._run, Run):  # noqa: SLF001 - a member shares more of the run than a tool may
            raise ToolError(f"{self.name} can be called only from an agent's run.")
        context.set_timer(False)  # its own steps and calls have their limits
        try:
            agent = self._agent or await in_thread(self._built)
            log = await lead.log.child(context.call_id)
            lead.scope.budget.in_calls[context.call_id] = log.usage  # from before an interruption
            run = Run(agent.as_config(), Session.of(log), lead=Lead(lead, context.call_id))
            async with aclosing(run.stream(None if log.messages else instruction)) as events:
                async for event in events:
                    last = event
        except ApprovalPending:
            raise
        except FerruleError as error:
            if isinstance(error, ModelError) and error.kind == "refusal":
                raise
            raise ToolError(f"{self.name} did not finish, and may have done part of its work: {error}") from None
        assert isinstance(last, DoneEvent)
        if last.finish_reason == "filter":
            raise ModelError(f"A content filter stopped the answer of {self.name}. {AFTER_REFUSAL}", "refusal")
        if last.finish_reason == "length":
            return f"{last.text}\n[This answer was cut off at the token limit.]".lstrip()
        return last.text or f"{self.name} gave an empty answer."

    async def toolsets(self) -> Sequence[Toolset]:
        return (await in_thread(self._built)).as_config().toolbox.toolsets

    async def aclose(self) -> None:
        agent, self._agent = self._agent, None
        if agent:
            await agent.aclose()

    def _built(self) -> AgentLike:
        with self._building:
            self._agent = self._agent or self._build()
            return self._agent


class Team(Toolset):
    """Hand work to other agents."""

    name, source = "team", BUILT_IN

    def __init__(self, members: Iterable[Member]) -> None:
        self.members: dict[str, Member] = {}
        for member in members:
            if self.members.setdefault(member.name, member) is not member:
                raise ConfigError(f"Two members of the team are named {member.name}. Give each Agent a name=.")
        self.instructions = f"You lead a team. Hand a task to a member with call_agent:\n{self._list()}"
        names = {"type": "string", "description": f"One of: {', '.join(self.members)}."}
        # Each of a member's calls is judged by itself, so delegating is safe in any mode, and safe to resume.
        call_agent = Tool(
            "call_agent",
            "Have a member of your team do a task, and get its answer. Calls in one reply run at the same time.",
            object_schema({"agent_name": names, "instruction": _INSTRUCTION}, "agent_name", "instruction"),
            self._call,
            read_only=True,
            parameter_aliases={"agent": "agent_name", "name": "agent_name", "task": "instruction"},
        )
        call_agent.delegates = True
        super().__init__(
            tools=[Tool("list_agents", "List your team.", function=self._list, read_only=True), call_agent]
        )

    async def aclose(self) -> None:
        for member in self.members.values():
            await member.aclose()

    def _list(self) -> str:
        return "\n".join(f"- {one.name}: {one.description}".removesuffix(": ") for one in self.members.values())

    async def _call(self, context: Context, agent_name: str, instruction: str) -> str:
        alike = [one for one in self.members.values() if fold(one.name) == fold(agent_name)]
        if not (member := self.members.get(agent_name) or (alike[0] if len(alike) == 1 else None)):
            raise ToolError(f"Your team has no {agent_name!r}. Use one of: {', '.join(self.members)}.")
        return await member.answer(instruction, context)


class AgentTool(Toolset):
    """One agent as a tool of its own name."""

    def __init__(self, member: Member) -> None:
        async def call(context: Context, instruction: str) -> str:
            return await member.answer(instruction, context)

        self.member = member
        name = re.sub(r"[^\w-]+", "_", member.name)
        description = member.description or f"Have the agent {member.name} do a task, and get its answer."
        schema = object_schema({"instruction": _INSTRUCTION}, "instruction")
        tool = Tool(name, description, schema, call, read_only=True)
        tool.delegates = True
        super().__init__(name, [tool])

    async def aclose(self) -> None:
        await self.member.aclose()
