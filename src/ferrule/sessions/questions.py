"""Approvals as a session keeps them: those that wait, their answers, and what the user allowed for good."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ferrule.events import Answer, ApprovalEvent


class Questions:
    def __init__(self, notes: dict[str, Any]) -> None:
        self._notes = notes

    def waiting(self) -> tuple[ApprovalEvent, ...]:
        asked = self._notes.get("questions", {}).values()
        return tuple(ApprovalEvent(**one["question"]) for one in asked if one["answer"] is None)

    def answer_to(self, question: ApprovalEvent) -> bool | str | None:
        """An answer holds only for the very question that was seen, so a diff that has changed is asked about anew."""
        asked = self._notes.get("questions", {}).get(question.id)
        if asked and asked["answer"] is not None and asked["question"] == asdict(question):
            answer: bool | str = asked["answer"]
            return answer
        is_allowed = [question.name, question.reason] in self._notes.get("always", ())
        return True if is_allowed and not question.every_time else None

    def note(self, question: ApprovalEvent, given: object) -> bool | str | None:
        """Keep what the user said, and return it as yes, no, a reason for no, or None for later."""
        if given is Answer.ALWAYS and not question.every_time:
            self._notes.setdefault("always", []).append([question.name, question.reason])
        is_yes = given is True or given is Answer.ALWAYS
        answer = None if given is Answer.LATER else given if isinstance(given, str) else is_yes
        self._notes.setdefault("questions", {})[question.id] = {"question": asdict(question), "answer": answer}
        return answer

    def clear(self) -> None:
        if self._notes.get("questions"):
            self._notes["questions"] = {}
