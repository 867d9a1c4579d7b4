"""Go through a reply once, left to right, always knowing whether the text is prose, reasoning, code or a call."""

from __future__ import annotations

import re

from ferrule.dialects.blocks import Block, read_block
from ferrule.dialects.source import NeedMore, Source
from ferrule.dialects.syntax import LONGEST_MARKER, Mark, Role
from ferrule.dialects.transcript import Transcript
from ferrule.tools.literals import CUT_OFF

_INDENT = re.compile(r"[^\S\n]+")
_PLAIN_WORD = re.compile(r"\w{1,40}(?=[ ,'’，。]|: |\Z)")
_SENTENCE_GOES_ON = re.compile(r" [a-z|]|[,.:;)*?]")
_TICKS = re.compile(r"`+|~+")
_FENCE_INFO = re.compile(r"[ \t]*([\w+#.-]*)([^\n`]{0,80})(\n|\Z)")
_CLOSING_FENCE = re.compile(r"(?:```+|~~~+)(?![\w`])")
_PROGRAM = re.compile(r"(?:ba|z)?sh|shell|console|js|javascript|ts|typescript|go|rust|java|c|cpp|ruby|php|sql|diff|log")
_NOT_PROSE = re.compile(r"```|<[/|｜\w]|\[[A-Z/]|✿|^\W*(?:Observation|Thought|Action|Final Answer)\b", re.MULTILINE)
# Before a word, these are HTML, or begin someone else's turn.
_BARE_STARTS = ("<s>", "<|start_header_id|>", "<start_of_turn>")
_OWN_HEADERS = (
    *("<bos>", "<|begin_of_text|>", "<|startoftext|>", "<｜begin▁of▁sentence｜>", "<｜Assistant｜>"),
    *("<|im_start|>assistant", "<|start_header_id|>assistant", "<|end_header_id|>", "<start_of_turn>model"),
    "<|start_of_role|>assistant<|end_of_role|>",
    *_BARE_STARTS,
)
_LOOKAHEAD = 240


class Scanner:
    """Hands what it finds to a `Transcript`. Given part of a reply, it stops where it needs more."""

    def __init__(self, transcript: Transcript) -> None:
        self.out = transcript
        self.at_line_start = True
        self.glued_markers = False
        """Whether the markers are plain words, because the server stripped their special tokens."""
        self._fences: list[str] = []
        self._fence_is_closed = False
        self._ticks = 0  # the length of a run of backticks that is open on this line
        self._in_quote = False

    def scan(self, source: Source) -> int:
        position = 0
        try:
            while position < len(source.text):
                position = self._begin_line(source, position) if self.at_line_start else self._go_on(source, position)
        except NeedMore:
            pass
        return position

    def _say(self, source: Source, start: int, end: int) -> int:
        self.out.say(source.text[start:end])
        return end

    def _begin_line(self, source: Source, position: int) -> int:
        text = source.text
        if indent := _INDENT.match(text, position):
            return self._say(source, position, indent.end())
        if text[position] == "\n":
            return self._say(source, position, position + 1)
        if text[position] == "<" and (end := self._own_header(source, position)):
            return end
        if text[position] in "`~":
            end = self._backticks(source, position)
        elif self._fences or _is_plain_word(source, position):
            end = None
        else:
            end = self._markup(source, position)
            self._in_quote = end is None and text[position] == ">"
        if end is None:
            self.at_line_start = False
        return position if end is None else end

    def _own_header(self, source: Source, position: int) -> int | None:
        """Where a leaked start of the model's own turn ends. Later in a reply, the same would begin another turn."""
        if not self.out.is_blank or self.out.calls or self.out.thinking:
            return None
        rest = source.text[position : position + LONGEST_MARKER]
        if not source.final and any(header.startswith(rest.rstrip()) for header in _OWN_HEADERS):
            raise NeedMore
        header = next((header for header in _OWN_HEADERS if rest.startswith(header)), None)
        if header is None or (header in _BARE_STARTS and not rest[len(header) :].lstrip().startswith(("[", "{", "<"))):
            return None
        self.out.has_markup = True
        return position + len(header)

    def _go_on(self, source: Source, position: int) -> int:
        text = source.text
        trigger = source.syntax.trigger.search(text, position)
        if trigger is None:
            held = source.syntax.half_word(text, position) if self.glued_markers and not source.final else len(text)
            if held == position:
                raise NeedMore
            return self._say(source, position, held)
        if trigger.start() > position:
            return self._say(source, position, trigger.start())
        if text[position] == "\n":
            self.at_line_start, self._ticks, self._in_quote = True, 0, False
            return self._say(source, position, position + 1)
        end = self._backticks(source, position) if text[position] == "`" else self._inside_line(source, position)
        return self._say(source, position, position + 1) if end is None else end

    def _inside_line(self, source: Source, position: int) -> int | None:
        source.wait_at(position)
        mark = source.marker_at(position)
        if not (mark or source.syntax.starts.match(source.text, position)):
            return None
        if mark and mark.role is Role.END:
            return self._obey(source, position, mark)
        if self._ticks and (end := self._end_of_inline_code(source, position)):
            return self._say(source, position, end)
        if self._fences or self._in_quote:
            if not (mark and mark.role is Role.THOUGHT_ENDS and self._escapes_quoting(source, position)):
                return None
            self._fences, self._in_quote = [], False
        return self._markup(source, position)

    def _escapes_quoting(self, source: Source, position: int) -> bool:
        """Reasoning may end inside a quote, or in a fence that the model forgot to close."""
        if not self._fences or not source.final:
            return self.out.thinking and not self._fences
        if not self._fence_is_closed:
            following = re.compile(rf"^[ \t]*{self._fences[-1]}+(\w?)", re.MULTILINE).search(source.text, position)
            self._fence_is_closed = following is not None and not following[1]
        return not self._fence_is_closed

    def _end_of_inline_code(self, source: Source, position: int) -> int | None:
        closer = re.compile(rf"\n|(?<!`)`{{{self._ticks}}}(?!`)").search(source.text, position)
        if not source.final and (closer is None or (closer[0] != "\n" and closer.end() == len(source.text))):
            raise NeedMore
        self._ticks = 0
        return closer.end() if closer and closer[0] != "\n" else None

    def _backticks(self, source: Source, position: int) -> int | None:
        text = source.text
        run = _TICKS.match(text, position)
        assert run
        if not source.final and run.end() == len(text) and len(run[0]) < 9:
            raise NeedMore
        info = _FENCE_INFO.match(text, run.end()) if len(run[0]) >= 3 and not self._in_quote else None
        if info and not info[3] and not source.final:
            raise NeedMore
        if self._fences:
            self._fence_line(run[0], info, source.marker_at(run.end()) is not None)
        elif info and (self.at_line_start or not (self._ticks or info[2].strip())):
            return self._open_fence(source, run, info)
        elif run[0][0] == "`" and self._ticks in (0, len(run[0])):
            self._ticks = 0 if self._ticks else len(run[0])
        self.at_line_start = False
        return self._say(source, position, run.end())

    def _fence_line(self, run: str, info: re.Match[str] | None, before_marker: bool) -> None:
        if not run.startswith(self._fences[-1]):
            return
        if before_marker or (info and not info[0].strip()):
            self._fences.pop()
            self._fence_is_closed = False
        elif info and info[1] and self.at_line_start:  # Markdown inside Markdown
            self._fences.append(run)

    def _open_fence(self, source: Source, run: re.Match[str], info: re.Match[str]) -> int:
        """A fence that holds calls and nothing else is a call. Any other is code."""
        start, text = run.start(), source.text
        if (end := self._markup(source, start)) is not None:
            return end
        inside = source.skip_space(info.end())
        label = source.syntax.label_at(text, inside)
        if label and label.role is Role.THOUGHT_LABEL and self.out.is_blank:
            self.at_line_start = True
            return inside  # a ReAct prompt shows its form in a fence, and models copy that
        block = (
            None
            if _PROGRAM.fullmatch(info[1].lower())
            else read_block(source, info.end(), bare=self.out.takes_bare_calls)
        )
        end = block.end if block else info.end()
        closing = _CLOSING_FENCE.match(text, after := source.skip_space(end))
        if block and (closing or source.call_may_end_at(after)):
            source.wait_at(closing.end() if closing else after)
            block.end = closing.end() if closing else end
            return self._settle(source, start, block, fenced=True)
        self._fences, self._fence_is_closed, self.at_line_start = [run[0]], False, block is None
        return self._say(source, start, end)

    def _markup(self, source: Source, position: int) -> int | None:
        """Deal with a call or a marker here, if there is one."""
        if block := read_block(source, position, bare=self.at_line_start and self.out.takes_bare_calls):
            return self._settle(source, position, block, fenced=False)
        if source.data_until > position and self.at_line_start and source.data_is_whole:
            self.at_line_start, source.data_is_whole = False, False
            return self._say(source, position, source.data_until)  # a marker in its strings is data
        mark = source.marker_at(position) or (self.at_line_start and source.syntax.label_at(source.text, position))
        return self._obey(source, position, mark) if mark else None

    def _settle(self, source: Source, start: int, block: Block, *, fenced: bool) -> int:
        text = source.text
        rest = source.skip_space(block.end)
        if _is_stop_word(source, rest):
            source.wait_at(len(text))
            block.end = rest = len(text)
        after = text[block.end : block.end + _LOOKAHEAD]
        if markup := _NOT_PROSE.search(after):
            after = after[: markup.start()]
        elif not source.final and len(after) < _LOOKAHEAD and self.out.depends_on_what_follows(block, fenced):
            raise NeedMore
        whole = not any(call.problem == CUT_OFF for call, _ in block.calls[-1:])
        self.out.take(block, text[start : block.end], after, fenced=fenced, ends_output=whole and rest == len(text))
        self.at_line_start, self._ticks = False, 0
        return block.end

    def _is_mention(self, source: Source, position: int, mark: Mark) -> bool:
        """Whether a reasoning tag is only being talked about."""
        text = source.text
        if text[position].isalpha() and mark.role is Role.THINK:  # Harmony's "analysis", or any other word so begun
            return source.final and position == 0 and "assistant" not in text
        if self.at_line_start or self.out.thinking or not self.out.follows_a_space:
            return False
        source.wait_at(mark.end + text.startswith(" ", mark.end))
        return bool(_SENTENCE_GOES_ON.match(text, mark.end))

    def _obey(self, source: Source, position: int, mark: Mark) -> int | None:
        text, out, role = source.text, self.out, mark.role
        if text[mark.end - 1] != ">":  # it may go on
            source.wait_at(mark.end + text.startswith("*", mark.end))
        if role in (Role.CLOSER, Role.END, Role.RESULT):
            source.wait_at(after := source.skip_space(mark.end))
            leaked = after == len(text) or (role is not Role.RESULT and source.marker_at(after) is not None)
            if role is Role.RESULT and out.meet_result(strict=self.at_line_start and not leaked):
                return mark.end
            stray = role is not Role.CLOSER or (out.has_markup and not out.showed_a_call)
            stray = stray and not out.has_opened(text[position : mark.end])
            return mark.end if leaked and stray else None
        if role is Role.ENCLOSURE:
            return mark.end if out.meet_result(strict=False) or (out.closed_reasoning and out.is_blank) else None
        if role in (Role.THINK, Role.THOUGHT_ENDS) and self._is_mention(source, position, mark):
            return None
        if role is Role.THINK:
            self.glued_markers = text[position].isalpha()
            out.open_reasoning()
        elif role is Role.THOUGHT_ENDS:
            out.close_reasoning()
        elif role is Role.ANSWER:
            out.takes_bare_calls = False  # it is addressed to the user, whatever it holds
            out.leave_reasoning()
        elif not (role is Role.SEPARATOR or out.meet_label(role, text[position : mark.end])):
            return None
        self.at_line_start, self._ticks = True, 0
        return mark.end


def _is_plain_word(source: Source, position: int) -> bool:
    """Most lines begin with one, and need no closer look."""
    word = _PLAIN_WORD.match(source.text, position)
    return word is not None and not (source.syntax.knows_word(word[0]) or source.names.any_starts_with(word[0]))


def _is_stop_word(source: Source, position: int) -> bool:
    """Whether all that is left is the marker, or a piece of the word, at which the server stopped the model."""
    rest = source.text[position : position + 64].rstrip()
    if not rest or source.skip_space(position + len(rest)) < len(source.text):
        return False
    mark = source.marker_at(position)
    if mark and mark.role is Role.RESULT and mark.end == position + len(rest):
        return True
    return source.syntax.ends_in_half_marker(source.text, position) or (
        len(rest) > 2 and "Observation:".startswith(rest)
    )
