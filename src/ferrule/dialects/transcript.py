"""What a reply amounts to so far: its text, its reasoning and its calls. The reading policies are applied here."""

from __future__ import annotations

from ferrule.dialects.blocks import Block
from ferrule.dialects.dialect import Written
from ferrule.dialects.syntax import Role
from ferrule.events import ReasoningEvent, RetractEvent, TextEvent

Shown = TextEvent | ReasoningEvent | RetractEvent

_LEAD_CHARS = 600


class Transcript:
    def __init__(self, *, thinking: bool, in_thought: bool, takes_calls: bool) -> None:
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[tuple[Written, str]] = []
        self.events: list[Shown] = []
        self.thinking = thinking
        self.has_markup = thinking
        self.closed_reasoning = False
        self.closed_late = False
        """Whether text turned out to be reasoning."""
        self.showed_a_call = False
        self.is_blank = True
        """Whether there is no text yet but white space."""
        self._takes_calls = takes_calls
        self._lead = ""  # the prose that leads up to this point
        self._lead_is_used = False
        self._thought = ("", 0) if in_thought else None  # a `Thought:` label, and where its reasoning begins
        self._made_up = False  # a result that the model invented has begun
        self._inert = False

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
        if block.is_empty:  # inside a sentence it is being talked about
            meant = not (self.thinking or (self.follows_a_space and after.partition("\n")[0].strip()))
        elif self.thinking:  # only a call that ends the output leaves reasoning that was never closed
            meant = ends_output and block.marked and not fenced and self._is_meant(block, "", fenced)
        else:
            meant = self._is_meant(block, after, fenced)
        self._lead_is_used = True
        if not meant:
            self.showed_a_call = not self.thinking
            self._show(written)
            return
        self.has_markup, self._thought, self.showed_a_call = True, None, False
        if not self._made_up:
            self.calls += block.calls
        if block.answer is not None and not self.calls:
            self._show(block.answer)

    def depends_on_what_follows(self, block: Block, fenced: bool) -> bool:
        if block.is_empty:
            return self.follows_a_space
        doubtful = fenced or not block.marked or self._lead[-1:] == " "
        return doubtful and not self.thinking and self._is_meant(block, "", fenced)

    def _is_meant(self, block: Block, after: str, fenced: bool) -> bool:
        if self._inert or not (self._takes_calls or block.answer is not None):
            return False
        lead = self._lead
        if self._thought:  # ReAct's own labels after a thought are no example, and a fence there is the usual form
            fenced = False
            lead = "" if all(dialect in ("react", "structured-chat") for _, dialect in block.calls) else lead
        if not (lead.strip() or after.strip() or self.showed_a_call):
            return True
        from ferrule.dialects.quoting import is_meant

        return is_meant(lead, after, marked=block.marked, fenced=fenced, after_example=self.showed_a_call)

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

    def close(self) -> None:
        """A thought that led to no action and no final answer was the answer itself."""
        if self._thought and not self.calls:
            label, start = self._thought
            self.text += [label, *self.reasoning[start:]]
            del self.reasoning[start:]
        self._thought = None
