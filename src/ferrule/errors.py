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
    """The base class of every exception that ferrule raises."""

    session: Session | None = None
    """The conversation so far, if the error ended a run. You can pass it to another run to continue."""


class ConfigError(FerruleError, ValueError):
    """A name, an option, a setting or a tool file is wrong. The message says how to fix it. It is a `ValueError`."""


class SchemaError(ConfigError):
    """A tool's signature or JSON Schema is not valid. The message says where. It is a `ConfigError`."""


class ToolError(FerruleError):
    """Raise this in a tool to fail the call. The model gets your message as the tool result, and the run goes on."""


class ModelError(FerruleError):
    """The model gave no usable reply, even after any retries."""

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
        """The cause, which is one of these:

        - `key`: The API key is missing, wrong or not allowed.
        - `quota`: The account has no credit, or its daily quota is spent.
        - `rate_limit`: There were too many requests.
        - `overflow`: The conversation does not fit in the context window.
        - `not_found`: The model's name or the URL is wrong.
        - `refusal`: A safety system or a content filter blocked the prompt or the reply.
        - `no_tools`: The model does not accept tools.
        - `unreachable`: There was no connection to the server.
        - `outage`: The server failed, or its stream broke off or went silent.
        - `request`: Any other cause, such as a setting that the server rejects.
        """
        self.status = status
        """The HTTP status, if the server sent one."""
        self.retry_after = retry_after
        """How many seconds the server asked you to wait, if it said so."""
        self.request_id = request_id
        """The provider's id for the request, if it sent one."""


class StoreError(FerruleError):
    """A session store could not be read or written. What it held before is unchanged."""


class LimitError(FerruleError):
    """A run went past one of its `Limits`, such as `max_steps` or `max_cost`."""


class ApprovalPending(FerruleError):
    """The run stopped to wait for approval, because `approve` returned `Answer.LATER`.

    Answer each question with `Session.answer`, in this process or another one, and then call `Agent.resume`.
    """

    def __init__(self, questions: tuple[ApprovalEvent, ...], usage: Usage | None = None) -> None:
        super().__init__(f"The run waits for approval of {', '.join(question.name for question in questions)}.")
        self.questions = questions
        """The tool calls that wait for approval."""
        self.usage = usage
