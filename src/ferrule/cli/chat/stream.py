"""Split Markdown that is still arriving into rows that are final and a short tail that may yet change.

Only the tail is parsed again, and it is kept short, so the work grows no faster than the answer.
"""

from __future__ import annotations

from markdown_it.tree import SyntaxTreeNode
from rich.text import Text

from ferrule.cli.chat.markdown import code_rows, fence_row, parse, render
from ferrule.cli.terminal import harmless

MAX_TAIL_CHARS = 6000
_CODE_CONTEXT_LINES = _TABLE_LINES = 100


class MarkdownStream:
    def __init__(self) -> None:
        self.has_settled = False
        """Whether any rows were handed out as final."""
        self._pieces: list[str] = []
        self._tail = ""
        self._continues = False
        """Whether the tail's first block is the rest of one that is partly final."""
        self._code: list[str] = []
        """If that block is fenced: its latest final lines, since they decide the colours of the next."""
        self._number: int | None = None
        """If it is a list: the next item's number, since a list may be written 1, 1, 1."""

    def add(self, text: str) -> None:
        self._pieces.append(text)

    def settle(self, width: int) -> list[Text]:
        """The rows that have become final since the last call."""
        arrived = "".join(self._pieces)
        if arrived in ("", "\r"):
            return []
        self._pieces = ["\r"] if arrived.endswith("\r") else []  # its line feed may be in the next piece
        self._tail += harmless(arrived.removesuffix("\r"))
        *lines, unfinished = self._tail.split("\n")
        blocks = self._parse("".join(f"{line}\n" for line in lines))
        rows = []
        if blocks:
            *finished, last = blocks
            rows += self._final(finished, width, continues=False)
            more, kept = self._settle_part(last, lines, width)
            rows += more
            self._tail = "\n".join([*kept, unfinished])
        if len(self._tail) > 2 * MAX_TAIL_CHARS:
            rows += self._cut(width)
        return rows

    def tail(self, width: int) -> list[Text]:
        return self._rows(self._parse(self._tail), width)

    def finish(self, width: int) -> list[Text]:
        rows = self.settle(width)
        return rows + self._final(self._parse(self._tail), width, continues=False)

    def _parse(self, source: str) -> list[SyntaxTreeNode]:
        blocks = parse(source)
        if blocks and self._number is not None:
            blocks[0].attrs["start"] = self._number
        return blocks

    def _settle_part(self, block: SyntaxTreeNode, lines: list[str], width: int) -> tuple[list[Text], list[str]]:
        """The final rows of the last block, and the lines that stand for the rest of it."""
        start, end = _span(block)
        if block.type == "fence":
            code = block.content.split("\n")[:-1]
            if len(code) < end - start - 1:  # it has its closing line
                return self._final([block], width, continues=False), lines[end:]
            return self._final([block], width, continues=True, code=code)[:-1] if code else [], [lines[start]]
        if block.type.endswith("_list") and len(block.children) > 1:
            item = block.children.pop()
            rows = self._final([block], width, continues=True)
            self._number = int(block.attrs.get("start", 1)) + len(block.children)
            return rows, lines[_span(item)[0] :]
        if block.type == "table" and end == len(lines) and _is_long(lines[start:]):
            block.children[-1].children.pop()
            return self._final([block], width, continues=False), [*lines[start : start + 2], lines[-1]]
        if block.type in ("paragraph", "heading", "table", "hr") and end < len(lines):
            return self._final([block], width, continues=False), []
        return [], lines[start:]

    def _cut(self, width: int) -> list[Text]:
        """One huge block is broken at a line or a word, at some cost to its looks."""
        tail, blocks = self._tail, self._parse(self._tail)
        if blocks and blocks[-1].type == "fence" and (code := blocks[-1].content):
            self._tail = tail[: tail.index("\n") + 1]
            return self._final(blocks, width, continues=True, code=code.removesuffix("\n").split("\n"))[:-1]
        at = max(tail.rfind("\n", MAX_TAIL_CHARS), 0) or max(tail.rfind(" ", MAX_TAIL_CHARS), 0) or len(tail) - 1
        self._tail = tail[at:]
        return self._final(self._parse(tail[:at]), width, continues=True)

    def _final(
        self, blocks: list[SyntaxTreeNode], width: int, *, continues: bool, code: list[str] | None = None
    ) -> list[Text]:
        if not blocks:
            return []
        rows = self._rows(blocks, width)
        self.has_settled, self._continues, self._number = True, continues, None
        self._code = [*self._code, *code] if code else []
        if len(self._code) > _CODE_CONTEXT_LINES:
            self._code = self._code[-1:]
        return rows

    def _rows(self, blocks: list[SyntaxTreeNode], width: int) -> list[Text]:
        if not blocks:
            return []
        if self._code:
            first, *others = blocks
            code = code_rows("\n".join([*self._code, first.content]), first.info, len(self._code))
            return [*code, fence_row(), *([Text(), *render(others, width)] if others else ())]
        return [*([Text()] if self.has_settled and not self._continues else ()), *render(blocks, width)]


def _is_long(table: list[str]) -> bool:
    """Rows wait for the whole table, which decides the columns' widths. A long one is shown in parts."""
    return len(table) > _TABLE_LINES or (len(table) > 3 and sum(map(len, table)) > MAX_TAIL_CHARS)


def _span(node: SyntaxTreeNode) -> tuple[int, int]:
    assert node.map
    return node.map
