"""What a client asks of a worker."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ferrule.agents.jobs import Job
from ferrule.agents.spec import RunSpec, Submission
from ferrule.runtime.rules import NO_RULES, Rules
from ferrule.sessions import Session


@dataclass(frozen=True, slots=True)
class Order:
    """The client's rules, which add to the worker's own, are in the job's choice."""

    job: Job
    address: str
    """The server, as the client calls it."""
    task_queue: str

    @property
    def submission(self) -> Submission:
        return Submission(self.address, self.task_queue, self.job.choice.rules)

    def keeping(self, earlier: Rules) -> Order:
        """For a job that goes on with an earlier one's run, and so must not lose its restrictions."""
        choice = replace(self.job.choice, rules=self.job.choice.rules.keeping(earlier))
        return replace(self, job=replace(self.job, choice=choice))


def client_rules_of(session: Session) -> Rules:
    """The rules that the client of the session's last job sent with it."""
    spec = RunSpec.kept_in(session)
    return spec.submission.rules if spec and spec.submission else NO_RULES
