"""Decide which of the answers that an output already holds still count."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from ferrule.cli.batch.prompts import Prompts
from ferrule.cli.batch.record import Asked, differences, digest
from ferrule.cli.batch.results import Results
from ferrule.errors import ConfigError, StoreError


@dataclass(slots=True)
class Review:
    outdated: set[str] = field(default_factory=set)
    """The keys to ask again."""
    unchecked: int = 0
    """Answers that are kept although nothing tells what they were asked with."""


def review(prompts: Prompts, results: Results, options: str, old_answers: Literal["keep", "redo"] | None) -> Review:
    """Other options are the user's to settle: asking everything again may cost much, and repeats the tools' effects."""
    found, entries, others = Review(), results.record.entries, []
    last_prompts = {key: asked.prompt for (key, _), asked in entries.items()} | results.shown_prompts
    for prompt in prompts:
        if not results.answered.get(key := prompt.key):
            continue
        now, answer = Asked(digest(prompt.text), options), (key, results.digests[key])
        # From here on, a change of the prompt is noticed for an answer without a record too.
        before = entries.setdefault(answer, Asked(last_prompts.get(key, now.prompt)))
        if before.prompt != now.prompt or (before != now and old_answers == "redo"):
            found.outdated.add(key)
        elif old_answers == "keep":
            entries[answer] = now
        elif not before.options:
            found.unchecked += 1
        elif before != now:
            others.append(before.options)
    if others:
        raise ConfigError(
            f"Nothing ran. {len(others)} of the answers in {results.path.name} came from other options "
            f"({', '.join(differences(set(others), options))}). Name another output, or add --old-answers redo "
            "to ask those prompts again, or --old-answers keep to count them as done."
        )
    try:
        results.record.keep(results.digests)
    except OSError as error:
        raise StoreError(f"Cannot write {results.record.path}: {error.strerror}.") from None
    return found
