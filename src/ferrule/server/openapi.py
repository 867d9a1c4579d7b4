"""The runs API's OpenAPI document. Requests are checked against its schemas, so the two cannot part."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

import jsonschema_rs

from ferrule.server.errors import HttpError
from ferrule.version import __version__

_Schema = dict[str, Any]
_TEXT, _FLAG, _COUNT, _NUMBER, _MAP = ({"type": one} for one in ("string", "boolean", "integer", "number", "object"))


def _ref(name: str) -> _Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _list(items: _Schema) -> _Schema:
    return {"type": "array", "items": items}


def _described(schema: _Schema, description: str) -> _Schema:
    return schema | {"description": description}


def _or_null(schema: _Schema, description: str = "") -> _Schema:
    nullable = (
        schema | {"type": [schema["type"], "null"]} if "type" in schema else {"anyOf": [schema, {"type": "null"}]}
    )
    return nullable | ({"description": description} if description else {})


def _object(optional: dict[str, _Schema] | None = None, /, **required: _Schema) -> _Schema:
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _one_of(*values: str) -> _Schema:
    return {"type": "string", "enum": list(values)}


def _event(kind: str, /, **fields: _Schema) -> _Schema:
    return _object({"agent": _TEXT, "parent": _TEXT}, type=_one_of(kind), **fields)


_BASE64 = _TEXT | {"contentEncoding": "base64"}
_SESSION = _described(_TEXT, "The name of the session.")
_NAMED = {"id": _TEXT, "name": _TEXT}
_CALL = _NAMED | {"arguments": _MAP, "repairs": _list(_TEXT), "dialect": _or_null(_TEXT)}
_RESULT = {"ok": _FLAG, "text": _TEXT, "files": _list(_ref("File")), "seconds": _NUMBER}
_RUN = {
    "id": _TEXT,
    "session": _TEXT,
    "status": _one_of("running", "waiting", "done", "failed", "cancelled"),
    "messages_before": _described(_COUNT, "How many messages the session had when the run began."),
    "questions": _described(_list(_ref("Question")), "The tool calls that wait for approval."),
    "denied": _described(_list(_TEXT), "The ids of the tool calls that were answered with `no`."),
    "elicitations": _described(_list(_ref("Elicitation")), "The open questions of running tools."),
    "error": _or_null(_ref("Error"), "Why the run failed."),
}
_STEPS = {"messages": _list(_ref("Message")), "notices": _list(_object(place=_COUNT, kind=_TEXT, text=_TEXT))}
_LISTED = {"name": _TEXT, "title": _TEXT, "model": _TEXT, "updated": _TEXT, "messages": _COUNT, "finished": _FLAG}
_CHANGED = {"name": _TEXT, "kind": _one_of("added", "changed", "deleted", "moved"), "moved_from": _or_null(_TEXT)}
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "requests")

_SCHEMAS = {
    "Start": _object(
        {
            "prompt": _or_null(_TEXT, "The user's message. Without it, the session is resumed."),
            "session": _or_null(_TEXT, "The name of the session to start or continue. The default is a new session."),
            "agent": _or_null(_TEXT, "The agent to run. If you leave it out, the session keeps its agent."),
            "model": _or_null(_TEXT, "`PROVIDER:MODEL`, or null for the agent's own. The default is the session's."),
            "tools": _or_null(
                _list(_TEXT), "Some of the agent's tools, or null for all. The default is the session's."
            ),
            "files": _or_null(
                _list(_object({"name": _TEXT, "media_type": _TEXT}, data=_BASE64)),
                "Files to attach. Each has its `data` in base64, and may have a `name` and a `media_type`.",
            ),
        }
    ),
    "Answer": _object(
        {"reason": _or_null(_TEXT, "Why the answer is `no`. The model reads this.")},
        id=_described(_TEXT, "The `id` of one of the run's `questions`."),
        answer=_described(_one_of("yes", "always", "no"), "`always` also approves similar calls later in the session."),
    ),
    "FilledIn": _object(
        key=_described(_TEXT, "The `key` of one of the run's `elicitations`."),
        answer=_or_null(_MAP, "Values that fit the question's `schema`, `{}` if it has none, or null to decline."),
    ),
    "Call": _object(
        {
            "arguments": _or_null(_MAP, "The tool's arguments."),
            "agent": _or_null(_TEXT, "The agent whose tool it is, if not the default agent."),
        }
    ),
    "Restore": _object(
        {"force": _or_null(_FLAG, "Whether to also replace files that were changed after the turn.")}, session=_SESSION
    ),
    "Error": _object(message=_TEXT, type=_TEXT, code=_TEXT, param=_or_null(_TEXT)),
    "File": _object(name=_TEXT, media_type=_TEXT, data=_BASE64),
    "Usage": _object(**dict.fromkeys(_COUNTS, _COUNT), cost=_or_null(_NUMBER, "An estimate in US dollars.")),
    "Question": _event("approval", **_NAMED, arguments=_MAP, reason=_TEXT, preview=_TEXT, every_time=_FLAG),
    "Elicitation": _event(
        "elicitation", **_NAMED, message=_TEXT, schema=_or_null(_MAP), url=_or_null(_TEXT), source=_TEXT, key=_TEXT
    ),
    "Run": _object(**_RUN),
    "Event": {
        "description": "An event from a sub-agent also has `agent`, its name, and `parent`, the call that it runs in.",
        "oneOf": [
            _object(type=_one_of("status"), **_RUN),
            _event("text", text=_TEXT),
            _event("reasoning", text=_TEXT),
            _event("retract", reason=_TEXT),
            _event("tool_call", **_CALL),
            _ref("Question"),
            _ref("Elicitation"),
            _event("output", value={}),
            _event("tool_progress", **_NAMED, text=_TEXT, fraction=_or_null(_NUMBER)),
            _event("tool_result", **_NAMED, **_RESULT),
            _event("compaction", tokens_before=_COUNT, tokens_after=_COUNT),
            _event("notice", kind=_TEXT, text=_TEXT, fraction=_or_null(_NUMBER)),
            _event("done", text=_TEXT, usage=_ref("Usage"), session=_TEXT, finish_reason=_TEXT, output={}),
        ],
    },
    "Message": {
        "oneOf": [
            _object(role=_one_of("user"), text=_TEXT, files=_list(_ref("File")), automatic=_FLAG),
            _object(role=_one_of("assistant"), text=_TEXT, reasoning=_TEXT, model=_TEXT, calls=_list(_ref("Made"))),
            _object(role=_one_of("tool"), **_NAMED, **_RESULT),
        ]
    },
    "Made": _object({"inner": _object(**_STEPS)}, **_CALL),
    "Session": _object(
        name=_TEXT,
        finished=_FLAG,
        choice=_object(agent=_TEXT, model=_TEXT, tools=_or_null(_list(_TEXT))),
        questions=_list(_ref("Question")),
        usage=_ref("Usage"),
        **_STEPS,
        run=_or_null(_object(**_RUN, first_message=_COUNT), "Show `first_message` messages, then all of its events."),
    ),
    "Sessions": _object(sessions=_list(_object(**_LISTED, status=_or_null(_TEXT, "The status of its run, if any.")))),
    "Turn": _object(
        number=_COUNT,
        prompt=_described(_COUNT, "The index of its prompt among the session's messages."),
        undone=_FLAG,
        files=_list(_object(**_CHANGED)),
        left=_list(_object(name=_TEXT, reason=_TEXT, yields_to_force=_FLAG))
        | {"description": "The files that its last undo or redo did not restore."},
    ),
    "Turns": _object(turns=_list(_ref("Turn"))),
    "Diff": _object(files=_list(_object(**_CHANGED, diff=_TEXT))),
    "Tool": _object(
        **dict.fromkeys(("name", "toolset", "source", "description"), _TEXT),
        available=_FLAG,
        reason=_or_null(_TEXT, "Why it is unavailable."),
        parameters=_MAP,
        read_only=_FLAG,
    ),
    "Tools": _object(tools=_list(_ref("Tool"))),
    "Result": _object(**_RESULT),
    "Agents": _object(
        agents=_list(_object(name=_TEXT, title=_described(_TEXT, "The name to show."), description=_TEXT)),
        models=_list(_TEXT),
        providers=_list(_TEXT),
        mode=_TEXT,
        has_workers=_FLAG,
        version=_TEXT,
    ),
    "Health": _object(status=_one_of("ok", "draining")),
}


def _json(schema: _Schema) -> _Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _operation(name: str, text: str, reply: str, body: str = "", status: int = 200, **query: _Schema) -> _Schema:
    summary, _, description = text.partition(". ")
    content = {"content": {"text/event-stream": {"schema": _ref(reply)}}} if reply == "Event" else _json(_ref(reply))
    return {
        "operationId": name,
        "summary": summary.removesuffix("."),
        **({"description": description} if description else {}),
        "parameters": [
            {"name": key, "in": "query", "required": key == "session", "schema": schema}
            for key, schema in query.items()
        ],
        **({"requestBody": {"required": True} | _json(_ref(body))} if body else {}),
        "responses": {
            str(status): {"description": reply or "Done"} | (content if reply else {}),
            "default": {"description": "Refused or failed"} | _json(_object(error=_ref("Error"))),
        },
    }


_HEALTH: _Schema = _operation(
    "health", "Check the server. The status is 503 while it is stopping. This route needs no key.", "Health"
) | {"security": []}
_HEALTH["responses"]["503"] = _HEALTH["responses"]["200"] | {"description": "It is stopping"}
_PATHS: dict[str, _Schema] = {
    "/health": {"get": _HEALTH},
    "/api/agents": {"get": _operation("list_agents", "List the agents and the models that a run can use.", "Agents")},
    "/api/tools": {
        "get": _operation(
            "list_tools",
            "List an agent's tools. A tool that is unavailable is listed with the reason.",
            "Tools",
            agent=_described(_TEXT, "The agent, if not the default agent."),
        )
    },
    "/api/tools/{name}/call": {
        "post": _operation(
            "call_tool",
            "Call a tool with no model. The request counts as approval, but the mode and the deny rules still apply. "
            "A call is refused if it reaches outside the workspace or the sandbox, reads API keys, or writes to a "
            "place that later runs as code.",
            "Result",
            "Call",
        )
    },
    "/api/runs": {
        "post": _operation(
            "start_run",
            "Start a run, or resume a session. The reply comes once the prompt is stored, and the run continues in "
            "the background. A session takes one run at a time, so a second run gets 409.",
            "Run",
            "Start",
            201,
        )
    },
    "/api/runs/{id}": {
        "get": _operation(
            "get_run",
            "Show a run's status and what it is waiting for. A run is kept for 5 minutes after it ends.",
            "Run",
        )
    },
    "/api/runs/{id}/events": {
        "get": _operation(
            "follow_run",
            "Stream a run's events until it ends. They are server-sent events, numbered from 1. To reconnect without "
            "losing any, send the header `Last-Event-ID` or the parameter `after`.",
            "Event",
            after=_described(_COUNT, "Send only the events after the one with this number."),
            ages=_described(_FLAG, "Before each event, send a comment with its age in seconds."),
        )
    },
    "/api/runs/{id}/approvals": {
        "post": _operation(
            "answer_run",
            "Approve or refuse a tool call. The run continues once all its `questions` are answered.",
            "Run",
            "Answer",
        )
    },
    "/api/runs/{id}/elicitations": {
        "post": _operation(
            "fill_in",
            "Answer a running tool's question. An answer that does not fit gets 400, and the question stays open. "
            "After 10 minutes without an answer, the question is declined.",
            "Run",
            "FilledIn",
        )
    },
    "/api/runs/{id}/cancel": {"post": _operation("cancel_run", "Cancel a run.", "Run")},
    "/api/sessions": {
        "get": _operation(
            "list_sessions",
            "List or search the stored sessions. The latest is first.",
            "Sessions",
            limit=_described(_COUNT, "How many to list, from 1 to 10,000. The default is 100."),
            q=_described(_TEXT, "List only the sessions that have a message with all these words."),
        )
    },
    "/api/sessions/{name}": {
        "get": _operation("get_session", "Show a session with its messages.", "Session"),
        "delete": _operation("delete_session", "Delete a session.", "", status=204),
    },
    "/api/turns": {
        "get": _operation(
            "list_turns",
            "List a session's turns that changed files. A turn is everything that follows one prompt. The oldest is "
            "first.",
            "Turns",
            session=_SESSION,
        )
    },
    "/api/turns/{number}/diff": {
        "get": _operation(
            "diff_turn",
            "Show what a turn changed. API keys are hidden in the diff.",
            "Diff",
            session=_SESSION,
            file=_described(_TEXT, "Show only the file with this path."),
        )
    },
    "/api/turns/{number}/undo": {
        "post": _operation(
            "undo_turn",
            "Undo a turn's changes to files. A file that cannot be restored, or that was changed later, stays as it "
            "is and is listed in `left`. The status is 409 while the session has a run, or while any run's command is"
            " working in the workspace.",
            "Turn",
            "Restore",
        )
    },
    "/api/turns/{number}/redo": {
        "post": _operation(
            "redo_turn", "Apply an undone turn's changes again. The rules are the same as for undo.", "Turn", "Restore"
        )
    },
}


def _in_path(path: str) -> list[_Schema]:
    return [{"name": name, "in": "path", "required": True, "schema": _TEXT} for name in re.findall(r"{(\w+)}", path)]


DOCUMENT = {
    "openapi": "3.1.0",
    "info": {
        "title": "ferrule",
        "version": __version__,
        "description": "The runs API. Besides it, /v1 follows OpenAI's API and /mcp the Model Context Protocol.",
    },
    "security": [{"token": []}],
    "paths": {path: methods | {"parameters": _in_path(path)} for path, methods in _PATHS.items()},
    "components": {"schemas": _SCHEMAS, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
}


def checked(schema: str, body: dict[str, Any]) -> dict[str, Any]:
    try:
        _validator(schema).validate(body)
    except jsonschema_rs.ValidationError as error:
        param = ".".join(map(str, error.instance_path))
        message = (
            f"{param or 'The body'}: {error.message[:300]}.{_choices(schema, param)} See {schema} in /openapi.json."
        )
        raise HttpError(400, message, "invalid_request", param=param or None) from None
    except ValueError as error:  # too deep, or half a surrogate pair
        raise HttpError(400, f"The body cannot be read: {str(error)[:300]}.", "invalid_request") from None
    return body


def _choices(schema: str, param: str) -> str:
    """What would have been right, so that nobody has to read the document for a slip."""
    fields: dict[str, _Schema] = _SCHEMAS[schema]["properties"]
    if not param:
        return f" Its fields are {', '.join(fields)}."
    values = fields.get(param, {}).get("enum")
    return f" Give one of: {', '.join(values)}." if values else ""


@cache
def _validator(schema: str) -> jsonschema_rs.Draft202012Validator:
    return jsonschema_rs.Draft202012Validator(_SCHEMAS[schema], mask="the value")
