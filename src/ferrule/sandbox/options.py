"""The settings that `shell` and `python_interpreter` have in common."""

from __future__ import annotations

from dataclasses import dataclass, field

MB = 1024 * 1024


@dataclass(frozen=True, slots=True)
class Options:
    network: bool = False
    memory_mb: int = field(default=4096, metadata={"least": 32, "most": 10**9})
    processes: int = field(default=512, metadata={"least": 8, "most": 10**6})
    timeout: float | None = field(default=None, metadata={"least": 0.1})
    """With None, the run's limit for a tool call holds."""
    output_bytes: int = field(default=200_000, metadata={"least": 100})
    readable: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()

    @property
    def memory(self) -> int:
        return self.memory_mb * MB
