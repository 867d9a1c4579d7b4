"""Markdown as rows.

rich's own renderer drops HTML, hides link targets, pads code with spaces and wraps Chinese badly, so this one
walks the parser's tree itself.
"""

from __future__ import annotations

import io
import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich import box
from rich.console import Console
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from ferrule.cli.chat.rows import hang, styled, wrap

_PARSER = MarkdownIt("js-default").disable("reference")  # HTML and `[1]: target` lines stay visible text
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline", "image": "underline"}
_MISSED_BOLD = re.compile(r"\*\*([^*\s][^*]*[：。，！？）”》])\*\*")  # CommonMark wants a space after the punctuation


def parse(source: str) -> list[SyntaxTreeNode]:
    return SyntaxTreeNode(_PARSER.parse(source)).children


def render(blocks: Sequence[SyntaxTreeNode], width: int, *, spaced: bool = True) -> list[Text]:
    rows: list[Text] = []
    for block in blocks:
        if rows and spaced:
            rows.append(Text())
        rows += _block(block, width)
    return rows


def code_rows(code: str, info: str, skip: int = 0) -> list[Text]:
    """Neither indented nor wrapped, so that it can be copied. The first `skip` lines only inform the colours."""
    language = next(iter(info.split()), "text")
    text = Syntax("", language, theme="ansi_dark").highlight(styled(code).plain)
    return list(text.split())[skip:] if code else []


def fence_row(info: str = "") -> Text:
    return styled(f"```{info.strip()}", "dim")


def _block(node: SyntaxTreeNode, width: int) -> list[Text]:
    match node.type:
        case "fence":
            return [fence_row(node.info), *code_rows(node.content, node.info), fence_row()]
        case "code_block":
            return hang(Text("    "), code_rows(node.content, ""))
        case "heading":
            return wrap(_inline(node, "bold magenta" if node.tag in ("h1", "h2") else "bold"), width)
        case "blockquote":
            return [styled("│ ", "dim") + row for row in render(node.children, width - 2)]
        case "bullet_list" | "ordered_list":
            return _list(node, width)
        case "table":
            return _table(node, width)
        case "hr":
            return [styled("─" * min(width, 40), "dim")]
    return wrap(_inline(node), width)


def _list(node: SyntaxTreeNode, width: int) -> list[Text]:
    rows = []
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        mark = styled(f"{number}. " if node.type == "ordered_list" else "• ", "cyan")
        rows += hang(mark, render(item.children, width - mark.cell_len, spaced=False))
    return rows


def _table(node: SyntaxTreeNode, width: int) -> list[Text]:
    head, *body = [row.children for part in node.children for row in part.children]
    if width < 8 * len(head) and body:  # too narrow for columns, so each row becomes a record
        records = [
            Text("\n").join(_inline(name, "bold") + ": " + _inline(cell) for name, cell in zip(head, row, strict=True))
            for row in body
        ]
        return wrap(Text("\n\n").join(records), width)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, border_style="dim")
    for cell in head:
        is_right = "right" in str(cell.attrs.get("style"))
        table.add_column(_inline(cell), overflow="fold", justify="right" if is_right else "left")
    for row in body:
        table.add_row(*map(_inline, row))
    lines = Console(file=io.StringIO(), width=max(width, 8)).render_lines(table, pad=False)
    return [Text.assemble(*((piece.text, piece.style or "") for piece in line)) for line in lines]


def _inline(node: SyntaxTreeNode, style: str = "") -> Text:
    match node.type:
        case "text" | "text_special":
            parts = _MISSED_BOLD.split(node.content)
            return Text().join(styled(part, "bold" if index % 2 else "") for index, part in enumerate(parts))
        case "code_inline":
            return styled(node.content, "cyan")
        case "softbreak" | "hardbreak":
            return Text("\n")
    text = Text().join(map(_inline, node.children))
    if node.type in ("em", "strong") and _is_code(node, text.plain):
        return styled(node.markup) + text + node.markup
    text.stylize_before(style or _STYLES.get(node.type, ""))
    if node.type in ("link", "image") and node.markup != "autolink":
        target = _PARSER.normalizeLinkText(str(node.attrs.get("href") or node.attrs.get("src") or ""))
        if target != text.plain:
            text += styled(f" ({target})", "dim")
    return text


def _is_code(node: SyntaxTreeNode, inner: str) -> bool:
    """To Markdown, `2*3*4` and `__init__` hold emphasis, and losing their marks would change what they say."""
    if node.markup == "__":
        return inner.isascii() and inner.isidentifier()
    before = node.previous_sibling.content[-1:] if node.previous_sibling else ""
    after = node.next_sibling.content[:1] if node.next_sibling else ""
    return bool(re.fullmatch(r"[\w)\]][\w(]", before + after, re.ASCII))
