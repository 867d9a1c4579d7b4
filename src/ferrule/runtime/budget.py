"""What a run has used, and whether it may go on."""

from __future__ import annotations

from ferrule.errors import LimitError
from ferrule.messages import NO_USAGE, Usage


class Budget:
    """A run inside another's call spends from that run's budget too."""

    def __init__(self, tokens: int | None, outer: Budget | None = None, call_id: str = "") -> None:
        self.usage = NO_USAGE
        self.in_calls: dict[str, Usage] = {}
        self.carried = 0
        """Tokens that the run used before it was resumed."""
        self._call_id = call_id
        self.is_limited: bool = tokens is not None or (outer is not None and outer.is_limited)
        self._tokens, self._outer, self._estimated = tokens, outer, 0

    def spend(self, usage: Usage, estimated: int = 0) -> None:
        """`estimated` stands in for tokens that the provider did not count."""
        self.usage += usage
        self._estimated += estimated
        if self._outer:
            self._outer.in_calls[self._call_id] = self._outer.in_calls.get(self._call_id, NO_USAGE) + usage
            self._outer.spend(usage, estimated)

    @property
    def is_spent(self) -> bool:
        return self._is_over() or bool(self._outer and self._outer.is_spent)

    def check(self) -> None:
        if self._is_over():
            spent = self.usage.total_tokens + self._estimated + self.carried
            raise LimitError(
                f"The run has used {spent:,} tokens, and its budget is {self._tokens:,}. "
                "Raise token_budget, or resume the session to spend as much again."
            )
        if self._outer:
            self._outer.check()

    def _is_over(self) -> bool:
        return self._tokens is not None and self.usage.total_tokens + self._estimated + self.carried >= self._tokens
