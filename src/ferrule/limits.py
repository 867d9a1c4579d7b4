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
    """How far a run may go. Times are in seconds; docs/agents/python.md says what happens at each limit."""

    max_steps: int = 50
    repeats_noted: int = 3
    max_repeats: int = 6
    tool_timeout: float = 120
    load_timeout: float = 10
    max_parallel_calls: int = 32
    max_result_chars: int = 30_000
    max_reply_size: int = 16 * 1024 * 1024
    max_depth: int = MAX_DEPTH
    model_timeout: float = 300
    retries: int = 4
    output_retries: int = 3
    max_team_depth: int = 3
    token_budget: int | None = None
    max_cost: float | None = None
    """In US dollars."""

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
