"""The workflow of one job: a turn of work, a wait for approval, the next turn.

Running jobs replay this code after an upgrade, so a change in what it asks of Temporal needs `workflow.patched`.
All that it sees is a job's id, a turn's number and the name of a state.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError

ACTIVITY = "ferrule.turn"
_LONGEST_WAIT = timedelta(days=90)
"""An answer that comes later begins the workflow anew, so this only bounds what abandoned jobs cost."""
_LONGEST_TURN = timedelta(days=365)  # Temporal wants one. The agent's own limits are what ends a run.
_RETRIES = RetryPolicy(timedelta(seconds=1), 1.5, timedelta(seconds=60), maximum_attempts=25)


@dataclass(frozen=True)
class Ticket:
    job: str
    turn: int


@workflow.defn(name="ferrule.job", sandboxed=False)
class JobWorkflow:
    def __init__(self) -> None:
        self._wanted = self._done = 0

    @workflow.signal
    def go(self, turn: int) -> None:
        """The same turn may be asked for any number of times."""
        self._wanted = max(self._wanted, turn)

    @workflow.run
    async def run(self, ticket: Ticket) -> str:
        self.go(ticket.turn)
        while self._wanted > self._done:
            self._done = self._wanted
            state: str = await workflow.execute_activity(
                ACTIVITY,
                Ticket(ticket.job, self._done),
                result_type=str,
                start_to_close_timeout=_LONGEST_TURN,
                heartbeat_timeout=timedelta(seconds=30),
                retry_policy=_RETRIES,
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
            if state == "waiting" and workflow.cancellation_reason() is None:
                try:
                    await workflow.wait_condition(lambda: self._wanted > self._done, timeout=_LONGEST_WAIT)
                except TimeoutError:
                    break
        if state == "failed":
            raise ApplicationError("The run failed. Its error is in the store.", non_retryable=True)
        return state
