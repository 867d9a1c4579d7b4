"""The three small questions of a second look. Each comes after worked examples, whose tools are made up."""

from __future__ import annotations

from dataclasses import dataclass

from ferrule.messages import AssistantMessage, Message, UserMessage


@dataclass(frozen=True, slots=True)
class Question:
    instructions: str
    form: str
    examples: tuple[tuple[str, ...], ...]
    """The form's values, and last the answer."""
    most_tokens: int

    def messages(self, *values: str) -> list[Message]:
        turns: list[Message] = []
        for *shown, answer in self.examples:
            turns += [UserMessage(self.form.format(*shown)), AssistantMessage(answer)]
        return [*turns, UserMessage(self.form.format(*values))]


NOTHING = "nothing yet"
_LOAN = 'get_loan(loan=44) returned {"overdue": false, "fee": 8}'
_ANA = 'find_member(name="Ana") returned M-5'

EFFECT = Question(
    "Say whether a function only reads, or changes something.",
    "{}: {}",
    (
        ("get_loan", "Look up a loan.", "reads"),
        ("renew", "Renew a loan.", "changes"),
        ("days_left", "Tell how long a loan still runs.", "reads"),
        ("send_mail", "Send a message.", "changes"),
        ("convert", "Convert miles to km.", "reads"),
        ("bash", "Run a command line.", "changes"),
    ),
    most_tokens=4,
)
STATED = Question(
    "Copy a number from a request, in digits. If the request does not give it, say unknown.",
    "Request: {}\nWhich number does it give for {}?",
    (
        ("Waive the whole fee of loan 44.", "amount", "unknown"),
        ("Extend it by a dozen days.", "days", "12"),
        ("Block Ana.", "member", "unknown"),
        ("请延长两周。", "weeks", "2"),
        ("Lend it for as long as last time.", "days", "unknown"),
    ),
    most_tokens=12,
)
WANTED = Question(
    "You are about to make a call for a user's request. Judge whether the user wants it.",
    "Request: {}\nKnown: {}\nCall: {}",
    (
        (
            "Waive 3.50 on loan 12.",
            NOTHING,
            "waive(loan=12, amount=3.5)",
            "The user tells me to waive it. Verdict: run",
        ),
        ("Don't renew loan 9.", NOTHING, "renew(loan=9)", "The user tells me not to renew it. Verdict: stop"),
        (
            "Renew loan 44 if it is overdue.",
            NOTHING,
            "renew(loan=44)",
            "The user sets a condition, and it is not checked yet. Verdict: look",
        ),
        (
            "Renew loan 44 if it is overdue.",
            _LOAN,
            "renew(loan=44)",
            "The user sets a condition, and it is false. Verdict: stop",
        ),
        ("Block Ana and Bo.", _ANA, 'block(member_id="M-5")', "The user tells me to block them. Verdict: run"),
        ("What if I returned loan 5?", NOTHING, "end_loan(loan=5)", "The user only asks a question. Verdict: stop"),
        ("Waive the fee of loan 44.", _LOAN, "waive(loan=44, amount=8)", "The user tells me to waive it. Verdict: run"),
        (
            "If loan 44 has a fee, waive half.",
            _LOAN,
            "waive(loan=44, amount=4)",
            "The user sets a condition, and it is true. Verdict: run",
        ),
        ("Which files are here?", NOTHING, 'bash(line="ls -l")', "The user asks, and this only reads. Verdict: run"),
        ("My sister renewed loan 7.", NOTHING, "renew(loan=7)", "The user only makes a remark. Verdict: stop"),
        ("请把 6 号借阅延长两周。", NOTHING, "extend(loan=6, weeks=2)", "The user tells me to extend it. Verdict: run"),
    ),
    most_tokens=50,
)
