"""MiniMax M3: nested elements named after the arguments. Only a tag after the family's prefix is a tag."""

import re
from typing import Any

from ferrule.dialects.bodies.tags import attribute
from ferrule.dialects.dialect import Dialect, Form, Found, Written
from ferrule.dialects.source import Source
from ferrule.tools.literals import CUT_OFF, DEEPEST, Ambiguous, Raw, members_of

_PREFIX = "]<]minimax[>["
_TAG = re.compile(re.escape(_PREFIX) + r"<(/?)([^<>\n]{1,200})>")
_INVOKE = rf"{re.escape(_PREFIX)}<invoke\s+{attribute('name', 'name')}\s?>"


def _read(source: Source, head: re.Match[str]) -> Found:
    name, text, position = head["name"], source.text, head.end()
    open_elements: list[tuple[str, list[tuple[str, Any]]]] = [("invoke", [])]
    for tag in _TAG.finditer(text, position):
        between, position = text[position : tag.start()].removeprefix(_PREFIX), tag.end()
        key, children = open_elements[-1]
        if not tag[1] and not between.strip() and len(open_elements) < DEEPEST and not tag[2].startswith("invoke "):
            open_elements.append((tag[2], []))
        elif tag[1] and len(open_elements) == 1 and tag[2] in ("invoke", "tool_call") and not between.strip():
            return Found([Written(name, members_of(children))], position)
        elif tag[1] and len(open_elements) == 1 and tag[2] != "invoke" and not children:
            children.append((tag[2], Raw(between)))  # the model often leaves out the first opening tag
        elif tag[1] and tag[2] == key and len(open_elements) > 1 and not (children and between.strip()):
            open_elements.pop()
            open_elements[-1][1].append((key, _value(between, children)))
        else:
            return Found([Written(name, problem="its tags do not match")], position if tag[1] else tag.start())
    source.wait_at(source.skip_space(position))
    if len(open_elements) == 1 and source.call_may_end_at(position) and _PREFIX not in text[position:]:
        return Found([Written(name, members_of(open_elements[0][1]), closed=False)], position)
    return Found([Written(name, problem=CUT_OFF)], len(text))


def _value(text: str, children: list[tuple[str, Any]]) -> Any:
    if not children:
        return Raw(text) if text else Ambiguous({"string": "", "array": [], "object": {}, "null": None})
    if any(key != "item" for key, _ in children):
        return members_of(children)
    return Ambiguous({"array": [value for _, value in children], "object": members_of(children)})


DIALECT = Dialect(
    name="minimax-m3",
    wrappers=(f"{_PREFIX}<tool_call>",),
    closers=(f"{_PREFIX}</tool_call>", f"{_PREFIX}</invoke>"),
    forms=(Form(_INVOKE, _read, start=re.escape(_PREFIX)),),
)
