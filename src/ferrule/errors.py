"""Everything ferrule raises, sorted by who can fix it.

FerruleError
├── ConfigError      the programmer or user: a wrong name, setting or tool file
│   └── SchemaError  a tool's signature or schema makes no sense
├── ToolError        the model: the text becomes the call's result
├── ModelError       the provider or the network; see `kind`
├── StoreError       the machine: a session's store is damaged, full, too new or in use
├── LimitError       a run went past one of its `Limits`
└── ApprovalPending  whoever approves: the run waits, and can be resumed
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ferrule.events import ApprovalEvent
    from ferrule.messages import Usage
    from ferrule.sessions import Session

ModelErrorKind = Literal[
    "key", "quota", "rate_limit", "overflow", "not_found", "refusal", "no_tools", "unreachable", "outage", "request"
]


class FerruleError(Exception):
    """The base of every exception that ferrule raises."""

    session: Session | None = None
    """The conversation so far, when the error ended a run. It can be continued."""


class ConfigError(FerruleError, ValueError):
    """Something was set up wrongly. The message names the remedy."""


class SchemaError(ConfigError):
    """A tool's signature or schema makes no sense. The message names the place."""


class ToolError(FerruleError):
    """Raise this in a tool to fail the call. The model reads the message as it is."""


class ModelError(FerruleError):
    """The model gave no usable reply."""

    def __init__(
        self,
        message: str,
        kind: ModelErrorKind = "request",
        *,
        status: int | None = None,
        retry_after: float | None = None,
        request_id: str | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.status = status
        self.retry_after = retry_after
        self.request_id = request_id


class StoreError(FerruleError):
    """A store could not be read or written. It is as it was before."""


class LimitError(FerruleError):
    """A run went past one of its limits."""


class ApprovalPending(FerruleError):
    """The approver answered `Answer.LATER`. Give `session.answer` the answers, here or elsewhere, and resume."""

    def __init__(self, questions: tuple[ApprovalEvent, ...], usage: Usage | None = None) -> None:
        super().__init__(f"The run waits for approval of {', '.join(question.name for question in questions)}.")
        self.questions, self.usage = questions, usage
