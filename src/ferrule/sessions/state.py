"""What ferrule notes beside a session's messages, so that a run can go on later or in another process."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from typing import Any

from ferrule.events import Answer, ApprovalEvent

_MOST_NOTICES, _NOTICE_CHARS = 100, 1000


@dataclass(slots=True)
class RunState:
    """Each field is stored as a note of its own name, unless it is None. Renaming one changes the stored format."""

    command: dict[str, Any] | None = None
    """What the last run was asked to be, as `RunSpec` writes it."""
    questions: dict[str, dict[str, Any]] | None = None
    """By the id of the call: the `question` that was put to the user, and their `answer`, if they gave one."""
    always: list[list[str]] | None = None
    """Pairs of a tool's name and a reason for asking, which the user has approved for the rest of the session."""
    workspace: str | None = None
    limits_renewed: int | None = None
    """The number of messages before the steps and tokens that count towards the run's limits."""
    tools: list[str] | None = None
    """The tools that tool search chose to list."""
    date: str | None = None
    """The day that the system prompt names."""
    files: dict[str, list[Any]] | None = None
    """By real path: the version of a file that the model knows, and the reply that asked to see it after a change."""
    joined_texts: dict[str, int | None] | None = None
    """The attachments that a model gets within their prompt's text, by number: how many characters, or None for all."""
    changed_turns: dict[str, int] | None = None
    """The labels of the turns that changed files, each with how many of them the model knows to be undone."""
    notices: list[list[Any]] | None = None
    """The latest notices and failures, each as the number of messages before it, its kind and its text."""
    unknown: dict[str, Any] = field(default_factory=dict)
    """Notes that a later release wrote. They are stored again as they came."""

    def as_notes(self) -> dict[str, Any]:
        return self.unknown | {name: value for name in _STORED if (value := getattr(self, name)) is not None}

    def take_note(self, name: str, value: Any) -> None:
        """Follow a change in the store. None means that the note was removed."""
        if name in _STORED:
            setattr(self, name, value)
        elif value is None:
            self.unknown.pop(name, None)
        else:
            self.unknown[name] = value

    def waiting(self) -> tuple[ApprovalEvent, ...]:
        asked = (self.questions or {}).values()
        return tuple(ApprovalEvent(**one["question"]) for one in asked if one["answer"] is None)

    def answer_to(self, question: ApprovalEvent) -> bool | str | None:
        """An answer holds only for the very question that was seen, so a diff that has changed is asked about anew."""
        asked = (self.questions or {}).get(question.id)
        if asked and asked["answer"] is not None and asked["question"] == asdict(question):
            answer: bool | str = asked["answer"]
            return answer
        is_allowed = [question.name, question.reason] in (self.always or ())
        return True if is_allowed and not question.every_time else None

    def note_answer(self, question: ApprovalEvent, given: object) -> bool | str | None:
        """Keep what the user said, and return it as yes, no, a reason for no, or None for later."""
        if given is Answer.ALWAYS and not question.every_time:
            self.always = [*(self.always or ()), [question.name, question.reason]]
        is_yes = given is True or given is Answer.ALWAYS
        answer = None if given is Answer.LATER else given if isinstance(given, str) else is_yes
        self.questions = (self.questions or {}) | {question.id: {"question": asdict(question), "answer": answer}}
        return answer

    def keep_notice(self, place: int, kind: str, text: str) -> None:
        self.notices = [*(self.notices or ()), [place, kind, text[:_NOTICE_CHARS]]][-_MOST_NOTICES:]

    def forget_questions(self) -> None:
        if self.questions:
            self.questions = {}


_STORED = tuple(one.name for one in fields(RunState) if one.name != "unknown")
