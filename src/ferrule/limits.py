"""The bounds of a run."""

from dataclasses import dataclass, fields

from ferrule.errors import ConfigError

MAX_DEPTH = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """How far a run may go. Times are in seconds; docs/agents.md says what happens at each limit."""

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

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            least = 0 if field.name.endswith("retries") else 1
            if value is None and field.default is None:
                continue
            if field.type is float:
                if not (isinstance(value, int | float) and value > 0):
                    raise ConfigError(f"{field.name} must be a number of seconds above 0, not {value!r}.")
            elif not (isinstance(value, int) and value >= least):
                raise ConfigError(f"{field.name} must be a whole number from {least} up, not {value!r}.")
