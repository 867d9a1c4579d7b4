"""Take jobs from a task queue, and keep Temporal told that this process lives."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import activity, workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import (
    Interceptor,
    StartActivityInput,
    Worker,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)

from ferrule.agents.hosting import Host
from ferrule.cluster.attempt import Attempt, HandedOver
from ferrule.cluster.connection import refusal
from ferrule.cluster.ledger import Ledger
from ferrule.cluster.workflow import ACTIVITY, JobWorkflow, Ticket
from ferrule.errors import StoreError
from ferrule.sessions import PostgresStore
from ferrule.support.redaction import describe
from ferrule.support.threads import in_thread

log = logging.getLogger("ferrule")

_SWEEP_SECONDS = 60
_AT_ONCE = timedelta(milliseconds=100)
_LOGGED = ApplicationErrorCategory.BENIGN  # or the SDK would add a traceback to our line


async def work(
    client: Client,
    host: Host,
    store: PostgresStore,
    *,
    task_queue: str,
    slots: int,
    heartbeat: float,
    drain: float,
    stop: asyncio.Event,
    on_ready: Callable[[], None],
) -> None:
    """Until `stop` is set. Each run is then handed over before its next step's calls, or after `drain` seconds."""
    await _check_namespace(client)
    ledger, beat = Ledger(store), min(1.0, heartbeat / 4)  # the answer to a beat is what brings a cancellation
    await in_thread(ledger.prepare)

    @activity.defn(name=ACTIVITY)
    async def turn(ticket: Ticket) -> str:
        beating, number = asyncio.create_task(_beat(beat)), activity.info().attempt
        try:
            if row := await in_thread(partial(ledger.claim, ticket.job, ticket.turn, number)):
                return await Attempt(host, store, row, number, stop.is_set).run(_is_cancelled)
            if row := await in_thread(partial(ledger.get, ticket.job)):
                return row.state
            raise StoreError(f"This store has no job {ticket.job}. Give the workers and their clients the same store.")
        except (HandedOver, asyncio.CancelledError):
            if _is_cancelled():
                raise asyncio.CancelledError from None
            log.warning("Attempt %d at the job %s is handed over.", number, ticket.job)
            raise ApplicationError("Handed over.", next_retry_delay=_AT_ONCE, category=_LOGGED) from None
        except Exception as error:  # its text stays out of the history
            log.warning("Attempt %d at the job %s ended with %s", number, ticket.job, describe(error))
            raise ApplicationError("See the worker's log.", type=type(error).__name__, category=_LOGGED) from None
        finally:
            beating.cancel()

    worker = Worker(
        client,
        task_queue=task_queue + ledger.tag,
        workflows=[JobWorkflow],
        activities=[turn],
        interceptors=[_HeartbeatTimeout(timedelta(seconds=heartbeat))],
        max_concurrent_activities=slots,
        max_cached_workflows=0,  # a history is a dozen events, and a dead worker's cache would hold its jobs up
        max_heartbeat_throttle_interval=timedelta(seconds=beat),
        graceful_shutdown_timeout=timedelta(seconds=drain),
        disable_eager_activity_execution=True,
    )
    sweeping = asyncio.create_task(_sweep(ledger))
    try:
        async with worker:
            on_ready()
            await stop.wait()
    finally:
        sweeping.cancel()


async def _check_namespace(client: Client) -> None:
    try:
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    except RPCError as error:
        if error.status != RPCStatusCode.UNIMPLEMENTED:
            raise refusal(error) from None


def _is_cancelled() -> bool:
    """By a client. A worker that stops, or has been given up for dead, is cancelled too."""
    return bool((details := activity.cancellation_details()) and details.cancel_requested)


async def _beat(seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        activity.heartbeat()


async def _sweep(ledger: Ledger) -> None:
    while True:
        try:
            while await in_thread(ledger.sweep):
                pass
        except StoreError as error:
            log.warning("Old jobs were not cleaned up: %s", error)
        await asyncio.sleep(_SWEEP_SECONDS)


class _HeartbeatTimeout(Interceptor):
    """Gives the workflow this worker's setting. A replay does not compare timeouts."""

    def __init__(self, timeout: timedelta) -> None:
        self._timeout = timeout

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[WorkflowInboundInterceptor]:
        timeout = self._timeout

        class Outbound(WorkflowOutboundInterceptor):
            def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
                return super().start_activity(replace(input, heartbeat_timeout=timeout))

        class Inbound(WorkflowInboundInterceptor):
            def init(self, outbound: WorkflowOutboundInterceptor) -> None:
                super().init(Outbound(outbound))

        return Inbound
