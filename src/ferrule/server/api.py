"""The routes under /api."""

from __future__ import annotations

import base64
import os
from dataclasses import replace
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

import ferrule.server.views as views
from ferrule.agents.choice import Choice
from ferrule.agents.hosting import DEFAULT_AGENT
from ferrule.agents.jobs import Job, choice_of, lost_restrictions
from ferrule.agents.spec import RunSpec
from ferrule.events import Answer, ElicitationEvent
from ferrule.messages import File, UserMessage, media_type_of
from ferrule.runtime.run import call_tool
from ferrule.server.bodies import json_response, read_json
from ferrule.server.errors import HttpError
from ferrule.server.openapi import DOCUMENT, checked
from ferrule.server.runs import Runs
from ferrule.server.site import Site
from ferrule.server.turns import Turns
from ferrule.sessions import Session
from ferrule.support.threads import in_thread


def routes(site: Site) -> list[Route]:
    api = _Api(site, Runs(site))
    return [
        Route("/openapi.json", api.document),
        Route("/api/agents", api.agents),
        Route("/api/tools", api.tools),
        Route("/api/tools/{name}/call", api.call, methods=["POST"]),
        Route("/api/runs", api.start, methods=["POST"]),
        Route("/api/runs/{id}", api.run),
        Route("/api/runs/{id}/events", api.events),
        Route("/api/runs/{id}/approvals", api.answer, methods=["POST"]),
        Route("/api/runs/{id}/elicitations", api.fill_in, methods=["POST"]),
        Route("/api/runs/{id}/cancel", api.cancel, methods=["POST"]),
        Route("/api/sessions", api.sessions),
        Route("/api/sessions/{name:path}", api.session),
        Route("/api/sessions/{name:path}", api.delete, methods=["DELETE"]),
        # A session's name may hold slashes, so nothing can follow it in a path.
        Route("/api/turns", api.turns),
        Route("/api/turns/{number}/diff", api.diff),
        Route("/api/turns/{number}/undo", partial(api.restore, redo=False), methods=["POST"]),
        Route("/api/turns/{number}/redo", partial(api.restore, redo=True), methods=["POST"]),
    ]


class _Api:
    def __init__(self, site: Site, runs: Runs) -> None:
        self._site, self._host, self._store, self._runs = site, site.host, site.store, runs

    async def document(self, _: Request) -> Response:
        return json_response(DOCUMENT)

    async def agents(self, _: Request) -> Response:
        return json_response(views.of_host(self._host) | {"has_workers": bool(self._site.workers)})

    async def tools(self, request: Request) -> Response:
        config = await self._host.config(Choice(request.query_params.get("agent", "")))
        return json_response({"tools": await views.of_tools(config)})

    async def call(self, request: Request) -> Response:
        body = checked("Call", await read_json(request))
        declined: list[str] = []

        async def decline(question: ElicitationEvent) -> None:
            declined.append(f"A question of {question.name} was declined, since only a run can ask: {question.message}")

        async with self._site.slot_until_stop():
            config = (await self._host.config(Choice(body.get("agent") or ""))).replace(elicit=decline)
            result = await call_tool(config, request.path_params["name"], body.get("arguments") or {}, over_http=True)
        return json_response(
            views.of_result(result) | {"text": "\n".join([result.full_text or result.text, *declined])}
        )

    async def start(self, request: Request) -> Response:
        body = checked("Start", await read_json(request))
        prompt, files = body.get("prompt"), tuple(map(_file, body.get("files") or ()))
        name = body.get("session")
        if prompt is None and (name is None or files):
            raise HttpError(400, "Give a prompt, or only a session to resume.", "invalid_request", param="prompt")
        if not (prompt is None or prompt.strip() or files):
            raise HttpError(400, "The prompt is empty.", "invalid_request", param="prompt")
        name = os.urandom(6).hex() if name is None else name.strip()
        async with self._runs.claim(name):
            session = await (self._stored(name) if prompt is None else in_thread(lambda: self._store.session(name)))
            if session.messages:
                async with session:  # refuses if another process has it
                    pass
            job = Job(await self._choice(session, body), name, prompt, files)
            run = self._runs.start(job, len(session.messages))
        accepted = run.fields()  # as its first event has it, however far it gets meanwhile
        await run.is_kept.wait()
        return json_response(accepted, 201)

    async def run(self, request: Request) -> Response:
        return json_response((await self._runs.find(request.path_params["id"])).fields())

    async def events(self, request: Request) -> Response:
        run = await self._runs.find(request.path_params["id"])
        # A client that reconnects repeats its first URL, so the header is the newer word.
        last = request.headers.get("last-event-id") or request.query_params.get("after") or "0"
        after, ages = _number(last, "after", 0, len(run.feed)), request.query_params.get("ages") == "true"
        frames = self._runs.watched(run, run.feed.follow(after, ages=ages))
        return StreamingResponse(frames, media_type="text/event-stream", headers={"x-accel-buffering": "no"})

    async def answer(self, request: Request) -> Response:
        body = checked("Answer", await read_json(request))
        run = await self._runs.find(request.path_params["id"])
        answers: dict[str, bool | str | Answer] = {"yes": True, "always": Answer.ALWAYS}
        await self._runs.answer(run, body["id"], answers.get(body["answer"], body.get("reason") or False))
        return json_response(run.fields())

    async def fill_in(self, request: Request) -> Response:
        body = checked("FilledIn", await read_json(request))
        run = await self._runs.find(request.path_params["id"])
        run.fill_in(body["key"], body["answer"])
        return json_response(run.fields())

    async def cancel(self, request: Request) -> Response:
        run = await self._runs.find(request.path_params["id"])
        await self._runs.cancel(run)
        return json_response(run.fields())

    async def sessions(self, request: Request) -> Response:
        limit = _number(request.query_params.get("limit") or "100", "limit", 1, 10_000)
        if words := request.query_params.get("q", "").strip():
            found = [hit.session for hit in await in_thread(lambda: self._store.search(words, limit))]
        else:
            found = await in_thread(lambda: self._store.sessions(limit))
        statuses = await self._runs.statuses()
        return json_response({"sessions": [views.of_listed(one) | {"status": statuses.get(one.name)} for one in found]})

    async def session(self, request: Request) -> Response:
        name = request.path_params["name"].strip()
        # Taken before the store is read: a run that ends meanwhile can still be replayed.
        if not (run := await self._runs.live_on(name)):
            return json_response(await views.of_session(await self._stored(name)) | {"run": None})
        job, session = run.job, await in_thread(lambda: self._store.session(name))
        shown: dict[str, Any] = await views.of_session(session) | {"choice": views.of_choice(job.choice)}
        # The results of open calls, and the news of an undo, may come between the earlier messages and the prompt.
        first = max(run.messages_before, session.log.prompt_place() + 1) if run.has_prompt else run.messages_before
        if job.prompt is not None and first == run.messages_before:  # it is about to be stored
            shown["messages"].append(views.of_message(UserMessage(job.prompt, job.files)))
            shown["finished"], first = False, len(shown["messages"])
        return json_response(shown | {"run": run.fields() | {"first_message": first}})

    async def delete(self, request: Request) -> Response:
        name = request.path_params["name"].strip()
        async with self._runs.claim(name):
            if not await in_thread(lambda: self._store.delete(name)):
                raise _no_session(name)
        return Response(status_code=204)

    async def turns(self, request: Request) -> Response:
        session = await self._stored(_session_in(request))
        return json_response({"turns": await in_thread(lambda: Turns(self._site, session).listed())})

    async def diff(self, request: Request) -> Response:
        number, file = _turn_in(request), request.query_params.get("file")
        session = await self._stored(_session_in(request))
        return json_response({"files": await in_thread(lambda: Turns(self._site, session).diff(number, file))})

    async def restore(self, request: Request, *, redo: bool) -> Response:
        number, body = _turn_in(request), checked("Restore", await read_json(request))
        name, force = body["session"].strip(), bool(body.get("force"))
        async with self._runs.claim(name), await self._stored(name) as session:  # refuses if another process has it
            with self._site.slot():
                turn = await in_thread(lambda: Turns(self._site, session).restore(number, redo=redo, force=force))
        return json_response(turn)

    async def _stored(self, name: str) -> Session:
        session = await in_thread(lambda: self._store.session(name))
        if not session.messages:
            raise _no_session(name)
        return session

    async def _choice(self, session: Session, body: dict[str, Any]) -> Choice:
        """What the request leaves out stays as the session had it."""
        choice = choice_of(session)
        if body.get("agent") and body["agent"] != (choice.agent or DEFAULT_AGENT):
            choice = Choice(body["agent"])
        if "model" in body:
            choice = replace(choice, model=body["model"] or "")
        if "tools" in body:
            choice = replace(choice, tools=None if body["tools"] is None else tuple(body["tools"]))
        await self._host.config(choice)
        if not body.get("agent") and (lost := await self._lost_restrictions(session, choice)):
            message = (
                f"The session {session.name} ran with other flags than this server's ({', '.join(lost)}). "
                "Name an agent to go on here, or use `ferrule sessions resume`."
            )
            raise HttpError(409, message, "other_flags", param="agent")
        return choice

    async def _lost_restrictions(self, session: Session, choice: Choice) -> list[str]:
        if self._site.workers and (spec := RunSpec.kept_in(session)) and spec.submission:
            return self._site.workers.lost_restrictions(session)
        return await lost_restrictions(self._host, session, choice)


def _file(given: dict[str, Any]) -> File:
    name = given.get("name") or ""
    try:
        data = base64.b64decode("".join(given["data"].split()), validate=True)  # `base64` wraps its lines
    except ValueError:
        raise HttpError(400, "A file's data must be base64.", "invalid_request", param="files") from None
    return File(data, given.get("media_type") or media_type_of(name), name)


def _number(text: str, name: str, least: int, most: int) -> int:
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        raise HttpError(400, f"{name} must be a whole number from {least} to {most}.", "invalid_request", param=name)
    return int(text)


def _turn_in(request: Request) -> int:
    return _number(request.path_params["number"], "number", 1, 10**9)


def _session_in(request: Request) -> str:
    if not (name := request.query_params.get("session", "").strip()):
        raise HttpError(400, "Name the session, with ?session=NAME.", "invalid_request", param="session")
    return name


def _no_session(name: str) -> HttpError:
    return HttpError(404, f"There is no session {name[:200]!r}. /api/sessions lists them.", "session_not_found")
