"""What the runs API shows of a host, its tools and its sessions."""

from __future__ import annotations

from typing import Any

from ferrule.agents.choice import Choice
from ferrule.agents.hosting import DEFAULT_AGENT, Host
from ferrule.agents.jobs import choice_of
from ferrule.events import as_fields
from ferrule.messages import Message, ToolResult
from ferrule.runtime.config import AgentConfig
from ferrule.sessions import Session, SessionInfo
from ferrule.sessions.log import SessionLog
from ferrule.support.redaction import redact
from ferrule.support.threads import in_thread
from ferrule.version import __version__

_Fields = dict[str, Any]


def of_host(host: Host) -> _Fields:
    return {
        "agents": [
            {"name": name, "title": host.default.name if host.spec.agent else name, "description": one.description}
            for name, one in host.listed.items()
        ],
        "models": list(dict.fromkeys(model.name for model in host.own_models())),
        "providers": host.providers(),
        "mode": host.default.as_config().rules.mode_in_force,
        "version": __version__,
    }


async def of_tools(config: AgentConfig) -> list[_Fields]:
    offer, rows = await config.toolbox.offer(), []
    for name, tool in offer.names.exact.items():
        owner, refusal = offer.owners[name], config.rules.refusal(tool, offer.owners[name])
        row = _tool_row(name, owner.name, owner.source, refusal or None)
        rows.append(row | _picked(tool, "description", "parameters", "read_only"))
    for problem, owner in offer.unavailable:
        row = _tool_row(problem.name, owner.name, problem.source or owner.source, redact(problem.reason))
        rows.append(row | {"description": "", "parameters": {}, "read_only": False})
    return rows


def of_result(result: ToolResult) -> _Fields:
    return _picked(result, "ok", "text", "files", "seconds")


def of_listed(session: SessionInfo) -> _Fields:
    return _picked(session, "name", "title", "model", "messages", "finished") | {"updated": session.updated.isoformat()}


async def of_session(session: Session) -> _Fields:
    return _picked(session, "name", "finished", "usage") | {
        **await in_thread(lambda: _of_log(session.log)),
        "choice": of_choice(choice_of(session)),
        "questions": list(map(as_fields, session.questions)),
    }


def of_choice(choice: Choice) -> _Fields:
    return choice.names() | {"agent": choice.agent or DEFAULT_AGENT}


def of_message(message: Message) -> _Fields:
    if message.role == "user":
        return _picked(message, "role", "text", "files", "automatic")
    if message.role == "tool":
        return _picked(message, "role", "id", "name") | of_result(message)
    calls = [_picked(call, "id", "name", "arguments", "repairs", "dialect") for call in message.calls]
    return _picked(message, "role", "text", "reasoning", "model") | {"calls": calls}


def _of_log(log: SessionLog) -> _Fields:
    """Blocks, since it reads what was done inside each call, by a member or by a tool that calls tools."""
    messages = list(map(of_message, log.messages))
    for call in (call for message in messages for call in message.get("calls", ())):
        if (child := log.find_child(call["id"])).messages:
            call["inner"] = _of_log(child)
    notices = [{"place": place, "kind": kind, "text": text} for place, kind, text in log.run_state.notices or ()]
    return {"messages": messages, "notices": notices}


def _tool_row(name: str, toolset: str, source: str, reason: str | None) -> _Fields:
    return {"name": name, "toolset": toolset, "source": redact(source), "available": reason is None, "reason": reason}


def _picked(value: object, *names: str) -> _Fields:
    return {name: getattr(value, name) for name in names}
