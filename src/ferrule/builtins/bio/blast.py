"""Submit a BLAST search once, and come back for it at NCBI's pace."""

from __future__ import annotations

import asyncio
import hashlib
import html
import re
import time
from itertools import count

from ferrule.builtins.bio.options import SETTINGS, BioOptions
from ferrule.builtins.bio.queries import Query, prepare
from ferrule.builtins.service import Service, ServiceError
from ferrule.errors import ToolError
from ferrule.support.redaction import redact
from ferrule.support.threads import in_thread
from ferrule.tools import Context

_STATE = "seq_blast"
_REQUEST_SECONDS, _QUEUE_SECONDS = 90, 60

_next_poll: dict[tuple[str, str], float] = {}
"""When each search, by URL and id, may next be asked about."""


class Blast:
    def __init__(self, options: BioOptions) -> None:
        self._options = options
        self._service = Service(
            "BLAST",
            options.blast_url,
            SETTINGS,
            params={"tool": "ferrule", "email": options.email or None},
            timeout=_REQUEST_SECONDS,
            max_bytes=50_000_000,
            interval=options.blast_interval,
            max_wait=_QUEUE_SECONDS + options.blast_interval,
            retries=0,  # a second try would be a second poll within the minute
        )
        self._submitting: set[tuple[int, str]] = set()
        request = _REQUEST_SECONDS + self._service.max_wait
        self.longest_call = options.blast_wait + 2 * options.blast_poll + 2 * request

    async def search(
        self,
        context: Context,
        sequence: str = "",
        database: str = "",
        program: str = "",
        max_hits: int = 10,
        request_id: str = "",
    ) -> str:
        if request_id:
            return await self._collect(context, request_id.upper(), int(max_hits))
        query = prepare(sequence, program, database)
        key = hashlib.sha256(repr((*query, int(max_hits))).encode()).hexdigest()
        known: dict[str, str] = context.state.setdefault(_STATE, {})
        if key in known:
            return await self._collect(context, known[key], int(max_hits))
        if (claim := (id(known), key)) in self._submitting:
            raise ToolError("Another call is submitting this very search. Use the request_id that it gives.")
        self._submitting.add(claim)
        try:
            known[key], estimate = await self._submit(query, int(max_hits))
        finally:
            self._submitting.discard(claim)
        about = f" NCBI expects it to take {estimate} s." if estimate else ""
        return f"Started {query.program} against {query.database}.{about} {_resume(known[key], int(max_hits))}"

    async def _submit(self, query: Query, max_hits: int) -> tuple[str, str]:
        form = {"PROGRAM": query.program, "DATABASE": query.database, "QUERY": query.text, "HITLIST_SIZE": max_hits}
        page = (await self._service.post(form={"CMD": "Put", **form})).text()
        if not (request_id := _field(page, "RID")):
            if complaint := _complaint(page):
                raise self._service.error("request", complaint)
            raise self._service.error("setup", "the reply holds no request id")
        self._put_off_poll(request_id)
        return request_id, _field(page, "RTOE")

    async def _collect(self, context: Context, request_id: str, max_hits: int) -> str:
        from ferrule.builtins.bio.hits import summarise

        try:
            if not await self._is_ready(context, request_id):
                # The time keeps a patient caller from being taken for one that is stuck.
                return f"The search is still running at {time.strftime('%X')}. {_resume(request_id, max_hits)}"
            response = await self._service.get("", {"CMD": "Get", "RID": request_id, "FORMAT_TYPE": "XML2_S"})
            if (summary := await in_thread(lambda: summarise(response.data, max_hits))) is None:
                raise self._service.error("outage", _complaint(response.text()) or "the reply is not a BLAST report")
        except ServiceError as error:
            raise ToolError(f"{error} The search is not lost: its request_id is {request_id}.") from None
        return f"{summary}\nSource: {redact(self._options.blast_url)}?CMD=Get&RID={request_id}"

    async def _is_ready(self, context: Context, request_id: str) -> bool:
        deadline = time.monotonic() + self._options.blast_wait
        for polls in count(1):
            context.progress(f"Waiting for BLAST search {request_id} (check {polls})")
            page = await self._poll(request_id)
            status = _field(page, "Status")
            if status in ("FAILED", "UNKNOWN"):
                known = context.state.get(_STATE, {})
                for key in [key for key, value in known.items() if value == request_id]:
                    del known[key]
                if status == "UNKNOWN":
                    raise ToolError(f"BLAST knows no search {request_id}: it is wrong or expired. Give the sequence.")
                cause = _complaint(page) or "no reason given"
                raise ToolError(f"Search {request_id} failed ({cause}). Try a shorter sequence or another database.")
            if status not in ("WAITING", "READY"):
                raise self._service.error("outage", _complaint(page) or "the reply holds no status")
            if status == "READY" or time.monotonic() + self._options.blast_poll > deadline:
                break
        return status == "READY"

    async def _poll(self, request_id: str) -> str:
        """Each search has a pace of its own, on top of the service's."""
        while (wait := _next_poll.get((self._options.blast_url, request_id), 0) - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        self._put_off_poll(request_id)
        question = {"CMD": "Get", "FORMAT_OBJECT": "SearchInfo", "RID": request_id}
        try:
            return (await self._service.get("", question)).text()
        finally:
            self._put_off_poll(request_id)  # the request may have queued behind others

    def _put_off_poll(self, request_id: str) -> None:
        _next_poll[self._options.blast_url, request_id] = time.monotonic() + self._options.blast_poll


def _resume(request_id: str, max_hits: int) -> str:
    return f'To wait for the hits, call seq_blast with request_id="{request_id}" and max_hits={max_hits}.'


def _field(page: str, name: str) -> str:
    """From the comments meant for programs. The rest of the page has links and scripts with the same words."""
    blocks = (part.partition("QBlastInfoEnd")[0] for part in page.split("QBlastInfoBegin")[1:])
    found = re.search(rf"\b{name}[ \t]*=[ \t]*([\w-]+)", "\n".join(blocks))
    return found[1] if found else ""


def _complaint(page: str) -> str:
    found = re.search(r"(?:Message ID#\d+ )?Error: [^<\n]{1,300}", page)
    return html.unescape(found[0]).strip() if found else ""
