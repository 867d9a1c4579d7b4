"""What a reply amounts to so far: its text, its reasoning and its calls. The reading policies are applied here."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ferrule.dialects.attempts import attempted
from ferrule.dialects.blocks import Block
from ferrule.dialects.dialect import Written
from ferrule.dialects.syntax import Role
from ferrule.events import ReasoningEvent, RetractEvent, TextEvent
from ferrule.tools.literals import UNCLEAR
from ferrule.tools.names import Names

if TYPE_CHECKING:
    from ferrule.dialects.quoting import Verdict

Shown = TextEvent | ReasoningEvent | RetractEvent

_LEAD_CHARS = 600


class Transcript:
    def __init__(self, *, thinking: bool, in_thought: bool, takes_calls: bool) -> None:
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[tuple[Written, str]] = []
        self.verbatim: list[str] = []
        """The text with the calls still in it."""
        self.events: list[Shown] = []
        self.thinking = thinking
        self.has_markup = thinking
        self.closed_reasoning = False
        self.closed_late = False
        """Whether text turned out to be reasoning."""
        self.showed_a_call = False
        self.is_blank = True
        """Whether there is no text yet but white space."""
        self.takes_bare_calls = True
        self._takes_calls = takes_calls
        self._lead = ""  # the prose that leads up to this point
        self._lead_is_used = False
        self._thought = ("", 0) if in_thought else None  # a `Thought:` label, and where its reasoning begins
        self._made_up = False  # a result that the model invented has begun
        self._inert = False
        self._made: set[str] = set()
        self._unclear: list[tuple[Written, str]] = []  # calls that stayed text, though nothing marked them as quoted

    @property
    def follows_a_space(self) -> bool:
        return self._lead.endswith((" ", "*", "("))

    def has_opened(self, closer: str) -> bool:
        """Whether the prose holds this tag's opener, as with HTML's `<s>`."""
        return closer.startswith("</") and closer.replace("/", "", 1) in self._lead

    def say(self, piece: str, event: TextEvent | None = None) -> None:
        if self._lead_is_used and not piece.isspace():
            self._lead, self._lead_is_used = "", False
        self._lead = (self._lead + piece)[-_LEAD_CHARS:]
        self._show(piece, event)

    def _show(self, piece: str, event: TextEvent | None = None) -> None:
        if self.thinking or self._thought:
            self.reasoning.append(piece)
            self.events.append(ReasoningEvent(piece))
        elif not self._made_up:
            self.verbatim.append(piece)
            if self.is_blank:
                # Some chat templates leave the line break after the role for the model to write.
                piece = piece.lstrip() if self.has_markup else piece if self.text else piece.lstrip("\r\n")
                self.is_blank = not piece.strip()
            if piece:
                self.text.append(piece)
                self.events.append(event if event and event.text is piece else TextEvent(piece))

    def take(self, block: Block, written: str, after: str, *, fenced: bool, ends_output: bool) -> None:
        """Decide whether a run of calls is made, or is only text."""
        if block.ends_reasoning and not self._made_up:
            self.leave_reasoning()
        verdict: Verdict = "shown"
        if block.is_empty:  # inside a sentence, or in a fence after one, it is being talked about
            mentioned = not self.is_blank if fenced else self.follows_a_space and after.partition("\n")[0].strip()
            verdict = "shown" if self.thinking or mentioned else "made"
        elif not self.thinking:
            verdict = self._judge(block, after, fenced)
        elif ends_output and block.marked and not fenced:  # only such a call leaves reasoning that was never closed
            verdict = self._judge(block, "", fenced)
        self._lead_is_used = True
        if verdict != "made":
            if verdict == "unclear" and not (self.thinking or self._made_up):
                self._unclear += block.calls
            self.showed_a_call = not self.thinking
            self._show(written)
            return
        self.has_markup, self._thought, self.showed_a_call = True, None, False
        if not self._made_up:
            self.calls += block.calls
            self.verbatim += [written] if block.calls else []
            self._made.update(_identity(call) for call, _ in block.calls)
        if block.answer is not None and not self.calls:
            self._show(block.answer)

    def depends_on_what_follows(self, block: Block, fenced: bool) -> bool:
        if block.is_empty:
            return self.follows_a_space
        doubtful = fenced or not block.marked or self._lead[-1:] == " "
        return doubtful and not self.thinking and self._judge(block, "", fenced) == "made"

    def _judge(self, block: Block, after: str, fenced: bool) -> Verdict:
        if self._inert or not (self._takes_calls or block.answer is not None):
            return "shown"
        lead = self._lead
        if self._thought:  # ReAct's own labels after a thought are no example, and a fence there is the usual form
            fenced = False
            lead = "" if all(dialect in ("react", "structured-chat") for _, dialect in block.calls) else lead
        if not (lead.strip() or after.strip() or self.showed_a_call):
            return "made"
        from ferrule.dialects.quoting import judge

        # An explanation often repeats the call that it explains.
        repeats = not block.marked and not self._lead_is_used and self._is_repeat(block)
        call = " ".join(_identity(call)[:_LEAD_CHARS] for call, _ in block.calls)
        shown = self.showed_a_call or repeats
        return judge(
            lead, call, after, marked=block.marked, fenced=fenced, like_code=block.like_code, after_example=shown
        )

    def _is_repeat(self, block: Block) -> bool:
        return bool(block.calls) and all(_identity(call) in self._made for call, _ in block.calls)

    def open_reasoning(self) -> None:
        self.thinking = self.has_markup = True
        self._lead = ""

    def leave_reasoning(self) -> None:
        self.closed_reasoning |= self.thinking
        self._lead = "" if self.thinking else self._lead
        self.thinking, self.has_markup, self._thought = False, True, None

    def close_reasoning(self) -> None:
        """With no opener, the template had put that in the prompt, and everything so far was reasoning."""
        if not self.thinking and not (self._made_up and self.closed_reasoning):
            if not self.is_blank:
                self.closed_late = not self.closed_reasoning
                self.reasoning += self.text
                self.events += [RetractEvent("reasoning"), ReasoningEvent("".join(self.reasoning))]
            self.text, self.calls, self.is_blank, self.thinking = [], [], True, True
            self._made_up = self._inert = self.showed_a_call = False
            self._made, self._unclear, self.verbatim = set(), [], []
        self.leave_reasoning()

    def meet_result(self, *, strict: bool) -> bool:
        """Whether a result that begins here is made up. What follows then rests on it, and is discarded."""
        if self.thinking:
            return False
        self._made_up |= bool(self.calls)
        self._inert |= strict and not (self.calls or self.showed_a_call)
        return self._made_up

    def meet_label(self, role: Role, label: str) -> bool:
        """Whether a line's label is ReAct's, and not part of an ordinary answer."""
        if self.thinking:
            return False
        if role is Role.RESULT_LABEL or (role is Role.FINAL_LABEL and self.calls):
            return self.meet_result(strict=False)
        if role is Role.THOUGHT_LABEL and (self.is_blank or self.calls):
            self._thought = self._thought or (label, len(self.reasoning))
            return True
        if role is Role.FINAL_LABEL and self.is_blank:
            self._thought, self.has_markup, self._lead = None, True, ""
            return True
        return False

    def answer(self) -> str:
        """A reply with no markup is left as it is, but for the line breaks before it."""
        return "".join(self.text).strip() if self.has_markup else "".join(self.text)

    def close(self, names: Names) -> None:
        """What may have been a call becomes a problem, so that it does not pass for the answer."""
        tried = dict.fromkeys(call.name for call, _ in self._unclear if _identity(call) not in self._made)
        if not (self.calls or tried or self._inert) and self._takes_calls and self.takes_bare_calls:
            tried = dict.fromkeys(attempted("".join(self.text), names))
        self.calls += [(Written(name, problem=UNCLEAR), "") for name in tried if names.find(name)]
        if self._thought and not self.calls:  # with no action and no final answer, it was the answer itself
            label, start = self._thought
            self.text += [label, *self.reasoning[start:]]
            del self.reasoning[start:]
        self._thought = None


def _identity(call: Written) -> str:
    return repr((call.name, call.arguments))
