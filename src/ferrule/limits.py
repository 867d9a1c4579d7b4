"""The bounds of a run."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from ferrule.errors import ConfigError

MAX_DEPTH = 100


class _Stating:
    """Knows which keywords it was made with. That is not a field, so it plays no part in comparing or printing."""

    __slots__ = ("_stated",)
    _stated: tuple[str, ...]

    def __new__(cls, **given: Any) -> Self:
        made = super().__new__(cls)
        object.__setattr__(made, "_stated", tuple(given))
        return made


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits(_Stating):
    """The timeouts, budgets and other limits of a run."""

    max_steps: int = 50
    """The largest number of model requests in one run. Going past it raises `LimitError`."""
    repeats_noted: int = 3
    """After this many identical tool calls with identical results, the model is told that it is repeating itself."""
    max_repeats: int = 6
    """After this many identical tool calls with identical results, the run raises `LimitError`."""
    tool_timeout: float = 120
    """How many seconds a tool call may take before it fails."""
    load_timeout: float = 10
    """How many seconds a tool file may take to import. The tools of a slower file are unavailable."""
    max_parallel_calls: int = 32
    """How many tool calls of one step run at the same time. The others wait for their turn."""
    max_result_chars: int = 30_000
    """How many characters of a tool result the model sees. It can read the rest with the `read_result` tool."""
    max_reply_size: int = 16 * 1024 * 1024
    """The largest reply from a model, in characters. A larger one raises `ModelError`."""
    max_depth: int = MAX_DEPTH
    """How deeply the arguments of a tool call may be nested. A call with deeper ones is refused."""
    model_timeout: float = 300
    """How many seconds a model's server may stay silent before the request is retried."""
    retries: int = 4
    """How many times a failed model request is retried before the run raises `ModelError`."""
    output_retries: int = 3
    """How many times the model may fix an invalid structured output before the run raises `ModelError`."""
    max_team_depth: int = 3
    """How many levels deep agents may hand work to sub-agents. A deeper call fails."""
    token_budget: int | None = None
    """The most input and output tokens that one run may use, including its sub-agents. It is checked before each
    request, so the last request may go over it. Going past it raises `LimitError`.
    """
    max_cost: float | None = None
    """The most that one run may cost in US dollars, including its sub-agents. It is checked like `token_budget`. If the
    model's price is unknown, the run raises `ConfigError` before its first request.
    """

    def over(self, lower: "Limits") -> "Limits":
        """These limits where they were stated, and `lower` for the rest. None does not lift a budget."""
        # A copy has forgotten its keywords, but what differs from the default was stated too.
        stated = (
            one.name for one in fields(self) if one.name in self._stated or getattr(self, one.name) != one.default
        )
        return replace(lower, **{name: getattr(self, name) for name in stated if getattr(self, name) is not None})

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            least = 0 if field.name.endswith("retries") else 1
            if value is None and field.default is None:
                continue
            if field.type in (float, float | None):
                if not (isinstance(value, int | float) and value > 0):
                    unit = "dollars" if field.name == "max_cost" else "seconds"
                    raise ConfigError(f"{field.name} must be a number of {unit} above 0, not {value!r}.")
            elif not (isinstance(value, int) and value >= least):
                raise ConfigError(f"{field.name} must be a whole number from {least} up, not {value!r}.")
