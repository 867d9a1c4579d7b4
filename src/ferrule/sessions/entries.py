"""What a session records: its messages, and the marks that let a run be resumed and a long history be shortened."""

from __future__ import annotations

from dataclasses import dataclass, field

from ferrule.messages import Message, Usage


@dataclass(frozen=True, slots=True)
class Started:
    """A call's tool is about to run. A call without this mark has had no effect."""

    id: str


@dataclass(frozen=True, slots=True)
class Compaction:
    """How the history is shortened for the model from here on. Places count messages, from 0."""

    start: int = 0
    """The messages before this place are replaced by `summary`."""
    summary: str = ""
    abridged: tuple[tuple[int, int], ...] = ()
    """Pairs of a place and a length: results before that place are cut to that many characters."""
    usage: Usage = field(default_factory=Usage)
    kept: tuple[int, ...] = ()
    """The places of loaded skills, which stay whole all the same."""


Entry = Message | Started | Compaction
"""A step's results are recorded as they come, which need not be the order of the calls."""
