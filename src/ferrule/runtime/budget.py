"""What a run has used, and whether it may go on."""

from __future__ import annotations

from dataclasses import replace

from ferrule.errors import ConfigError, LimitError
from ferrule.limits import Limits
from ferrule.messages import NO_USAGE, Usage
from ferrule.models import Model
from ferrule.prices import in_words
from ferrule.support.threads import in_thread


class Budget:
    """A run inside another's call spends from that run's budget too."""

    def __init__(self, limits: Limits | None, outer: Budget | None = None, call_id: str = "") -> None:
        self.usage = NO_USAGE
        self.in_calls: dict[str, Usage] = {}
        self._outer, self._call_id = outer, call_id
        self._max_tokens, self._max_cost = (limits.token_budget, limits.max_cost) if limits else (None, None)
        self.counts_cost: bool = self._max_cost is not None or (outer is not None and outer.counts_cost)
        self.is_limited: bool = self.counts_cost or self._max_tokens is not None or bool(outer and outer.is_limited)
        self._tokens, self._cost = 0, 0.0

    async def require_price(self, model: Model) -> None:
        """A limit that cannot be kept must not look as if it were."""
        if self.counts_cost and await in_thread(lambda: model.cost_of(NO_USAGE)) is None:
            raise ConfigError(
                f"max_cost is set, but the price of {model.name} is unknown. "
                "Use token_budget instead, or a model with a known price."
            )

    def spend(self, usage: Usage, model: Model, estimated: int = 0) -> None:
        """`estimated` stands in for tokens that the provider did not count."""
        cost = self._cost_of(replace(usage, input_tokens=estimated) if estimated else usage, model)
        self.add(usage, usage.total_tokens + estimated, cost)

    def add(self, usage: Usage, tokens: int, cost: float) -> None:
        self.usage += usage
        self._tokens += tokens
        self._cost += cost
        if self._outer:
            self._outer.in_calls[self._call_id] = self._outer.in_calls.get(self._call_id, NO_USAGE) + usage
            self._outer.add(usage, tokens, cost)

    def carry(self, usage: Usage, model: Model) -> None:
        """Count what the run used before it was resumed."""
        self._tokens += usage.total_tokens
        self._cost += self._cost_of(usage, model)

    @property
    def is_spent(self) -> bool:
        return bool(self._excess()) or bool(self._outer and self._outer.is_spent)

    def check(self) -> None:
        if self.is_limited and (excess := self._excess()):
            raise LimitError(f"The run has {excess}, or resume the session to spend as much again.")
        if self._outer:
            self._outer.check()

    def _cost_of(self, usage: Usage, model: Model) -> float:
        if not self.counts_cost:
            return 0.0
        return cost if (cost := usage.cost) is not None else model.cost_of(usage) or 0.0

    def _excess(self) -> str:
        if self._max_tokens is not None and self._tokens >= self._max_tokens:
            return f"used {self._tokens:,} tokens, and its budget is {self._max_tokens:,}. Raise token_budget"
        if self._max_cost is not None and self._cost >= self._max_cost:
            return f"cost {in_words(self._cost)}, and its limit is ${self._max_cost:g}. Raise max_cost"
        return ""
