"""Jobs that an earlier release began must go on. The histories came from a real server; never record them anew."""

from datetime import timedelta
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from ferrule.cluster.workflow import JobWorkflow, Ticket

HISTORIES = Path(__file__).parent / "histories"


def history(name):
    return WorkflowHistory.from_json(f"ferrule-{name}", (HISTORIES / f"{name}.json").read_text())


@workflow.defn(name="ferrule.job", sandboxed=False)
class Changed(JobWorkflow):
    @workflow.run
    async def run(self, ticket: Ticket) -> str:
        await workflow.sleep(timedelta(seconds=1))
        return await super().run(ticket)


@pytest.mark.parametrize("name", ["approved", "waiting", "resumed", "cancelled", "failed"])
async def test_a_stored_history_replays(name):
    assert (await Replayer(workflows=[JobWorkflow]).replay_workflow(history(name))).replay_failure is None


async def test_a_change_that_would_strand_jobs_is_caught():
    with pytest.raises(workflow.NondeterminismError):
        await Replayer(workflows=[Changed]).replay_workflow(history("approved"))
