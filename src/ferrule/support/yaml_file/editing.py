"""Put one entry into a section of a YAML text, or take one out, and leave every other character as it was."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from ferrule.support.yaml_file.entry import fold


class _Child(NamedTuple):
    """A mapping's key with its value, or a list's item."""

    first: yaml.Node
    value: yaml.Node


def with_entry(text: str, section: str, name: str | None, value: object) -> str:
    """Add `name: value` at the end of a section, or without a name a list's item. A missing section is made."""
    root, found = _find(text, section)
    newline = (re.findall("\r\n?|\n", text) or ["\n"])[0]
    step = "\t" if re.search(r"(?m)^\t", text) and not re.search(r"(?m)^ +[^\s#]", text) else "  "
    if not found:
        if _is_flow(root):
            return _into_flow(text, root, _flow({section: [value] if name is None else {name: value}})[1:-1])
        margin = _margin(text, root.start_mark.index) if isinstance(root, yaml.MappingNode) else ""
        lines = [f"{margin}{section}:", *_block(name, value, margin + step, step)]
        closing = re.search(r"(?m)^\.\.\.\s*\Z", text)
        return _insert(text, closing.start() if closing else len(text), lines, newline)
    node, inline = found.value, _flow(value) if name is None else _flow({name: value})[1:-1]
    start, end = node.start_mark.index, node.end_mark.index
    if _is_flow(node):
        return _into_flow(text, node, inline)
    if isinstance(node, yaml.ScalarNode) and (start < end or _is_flow(root)):
        if not node.tag.endswith(":null"):  # a list that was written as its one item
            inline = ", ".join([*(_flow(part.strip()) for part in node.value.split(",")), inline])
        return text[:start] + (f"[{inline}]" if name is None else f"{{{inline}}}") + text[end:]
    outer, children = _margin(text, found.first.start_mark.index), _children(node)
    margin = _margin(text, _start(text, children[0], node)) if children else outer + step
    lines = _block(name, value, margin, margin.removeprefix(outer) or step)
    return _insert(text, _line_end(text, _end(text, found)), lines, newline)


def without_entry(text: str, section: str, index: int) -> str:
    """A section that this empties goes too, unless it is in brackets or has a comment."""
    root, found = _find(text, section)
    assert found
    node, children = found.value, _children(found.value)
    if _is_flow(node):
        start, end = children[index].first.start_mark.index, _end(text, children[index])
        if index:
            start = _end(text, children[index - 1])
        elif comma := re.compile(r"\s*, ?").match(text, end):
            end = comma.end()
        return text[:start] + text[end:]
    child, parent = (children[index], node) if children else (found, root)
    start = _start(text, child, parent)
    if len(children) == 1 and "#" not in text[found.first.start_mark.index : start]:
        start = found.first.start_mark.index
    before, after = text[: _line_start(text, start)], text[_line_end(text, _end(text, child)) :]
    if not after and not text.endswith(("\n", "\r")):
        before = before.removesuffix("\n").removesuffix("\r")
    return before + after


def _find(text: str, section: str) -> tuple[Any, _Child | None]:
    """Tabs and no-break spaces, which the settings' reader forgives, become spaces. No position moves."""
    root = yaml.compose(re.sub("[\t\xa0]", " ", text), yaml.SafeLoader)
    return root, next((one for one in _children(root) if fold(one.first.value) == fold(section)), None)


def _children(node: yaml.Node | None) -> list[_Child]:
    if isinstance(node, yaml.MappingNode):
        return [_Child(*pair) for pair in node.value]
    return [_Child(item, item) for item in node.value] if isinstance(node, yaml.SequenceNode) else []


def _is_flow(node: yaml.Node | None) -> bool:
    return isinstance(node, yaml.CollectionNode) and bool(node.flow_style)


def _start(text: str, child: _Child, parent: yaml.Node) -> int:
    start: int = child.first.start_mark.index
    return text.rfind("-", 0, start) if isinstance(parent, yaml.SequenceNode) else start


def _end(text: str, child: _Child) -> int:
    """A block's own end lies beyond the comments that follow it, so this is the end of its last value."""

    def ends(node: yaml.Node) -> Iterator[int]:
        if isinstance(node, yaml.ScalarNode) or _is_flow(node):
            yield node.end_mark.index
        else:
            yield from (end for child in _children(node) for part in set(child) for end in ends(part))

    return len(text[: max(*ends(child.first), *ends(child.value))].rstrip())


def _line_start(text: str, index: int) -> int:
    return max(text.rfind("\n", 0, index), text.rfind("\r", 0, index)) + 1


def _line_end(text: str, index: int) -> int:
    found = re.compile("\r\n?|\n").search(text, index)
    return found.end() if found else len(text)


def _margin(text: str, index: int) -> str:
    return text[_line_start(text, index) : index]


def _insert(text: str, index: int, lines: list[str], newline: str) -> str:
    """A text that has no last line break is left without one."""
    before, block = text[:index], newline.join(lines)
    return before + (block + newline if not before or before[-1] in "\r\n" else newline + block) + text[index:]


def _into_flow(text: str, node: yaml.Node, inline: str) -> str:
    children = _children(node)
    index = _end(text, children[-1]) if children else node.end_mark.index - 1
    return text[:index] + (", " if children else "") + inline + text[index:]


def _block(name: str | None, value: object, margin: str, step: str) -> list[str]:
    if name is None:
        return [f"{margin}- {_flow(value)}"]
    assert isinstance(value, dict)
    return [f"{margin}{_flow(name)}:", *(f"{margin}{step}{_flow({key: one})[1:-1]}" for key, one in value.items())]


class _OneLine(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')

    def ignore_aliases(self, data: object) -> bool:
        return True


def _flow(value: object) -> str:
    listed = yaml.dump(
        [value], Dumper=_OneLine, default_flow_style=True, width=math.inf, sort_keys=False, allow_unicode=True
    )
    return listed.strip()[1:-1]
