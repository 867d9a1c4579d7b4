"""Work out which values a request offers for each of a tool's parameters."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ferrule.models.local.tiny import clues
from ferrule.models.local.tiny.clues import Clue
from ferrule.tools import Tool
from ferrule.tools.schema import inline_refs

# What a value looks like, by a word in its parameter's name.
_SHAPES = {
    r"path|file|filename|filepath|dir|directory|folder": r"\S*(?:[/\\]|\.[A-Za-z])\S*",
    r"url|link|host|domain": r"\S+(?:://|\.\w)\S*",
    r"email|recipient": r"\S+@\S+",
    r"id|code|number": r"\S*\d\S*",
}
# The words that introduce a value, likewise.
_PREPOSITIONS = {r"from|source|src|origin": {"from"}, r"to|target|dest|destination|dst": {"to", "into", "in"}}
_FORMULA = re.compile(r"(?<!\S)[-−(]*\.?\d(?:\d|[^\w,=?!])*(?<=[\d)])(?![\w,%!])")
_AFTER_LABEL = re.compile(r"[\s:=\[(#$]*(?:(?:is|named|called)\s+|of\s+(?=\d))?")
_BEFORE_LABEL = re.compile(r"[\s%\])-]*")


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    schema: dict[str, Any]
    """Without the choice of null."""
    required: bool

    @property
    def is_list(self) -> bool:
        return self.schema.get("type") == "array" and isinstance(self.schema.get("items"), dict)

    @property
    def item(self) -> Mapping[str, Any]:
        """The schema of one value: for a list, of an element."""
        return self.schema["items"] if self.is_list else self.schema

    @property
    def kind(self) -> str:
        if "enum" in self.item:
            return "enum"
        is_untyped = self.item.keys() <= {"description", "default", "title"}
        return str(self.item.get("type", "string" if is_untyped else "other"))

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("integer", "number")

    def is_called(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, word.lower()) for word in re.findall("[A-Z]*[a-z]*", self.name))


def parameters(tool: Tool) -> list[Parameter]:
    root = inline_refs(tool.parameters)
    properties, required = root.get("properties", {}), root.get("required", ())
    found = []
    for name in dict.fromkeys([*properties, *required]):
        schema = dict(properties[name]) if isinstance(properties.get(name), Mapping) else {}
        branches = [one for one in schema.get("anyOf", ()) if one != {"type": "null"}]
        if len(branches) == 1 and isinstance(branches[0], Mapping):
            del schema["anyOf"]
            schema |= branches[0]
        if isinstance(kinds := schema.get("type"), list) and len(others := set(kinds) - {"null"}) == 1:
            schema["type"] = others.pop()
        found.append(Parameter(name, schema, name in required))
    return found


def vocabulary(tool: Tool) -> set[str]:
    """The stems of all that a tool says about itself."""
    texts = [tool.name, tool.description, *(example.request for example in tool.examples)]
    for parameter in parameters(tool):
        texts += [parameter.name, parameter.schema.get("description", ""), *map(str, parameter.item.get("enum", ()))]
    return clues.stems(" ".join(texts))


def is_copied(tool: Tool, parameter: Parameter) -> bool:
    """Whether values are taken from the request as they stand, and not composed by the model."""
    if parameter.kind != "string":
        return parameter.is_numeric or parameter.kind == "enum"
    values = [(one.request, one.arguments.get(parameter.name, "")) for one in tool.examples]
    return all(str(item) in asked for asked, value in values for item in (value if parameter.is_list else [value]))


class Offer:
    """The values in a request that a call has not taken yet."""

    def __init__(self, tool: Tool, request: str) -> None:
        self._tool, self._request, self._rest = tool, request, request
        self._parameters = parameters(tool)
        self._described = clues.stems(tool.description)
        self.open = list(self._parameters)
        """The parameters that are still to be decided."""

    def take(self, parameter: Parameter, taken: list[Clue]) -> None:
        self.open.remove(parameter)
        self._rest = clues.blank(self._rest, taken)

    def is_named(self, parameter: Parameter) -> bool:
        return bool((clues.stems(parameter.name) - clues.stems(self._tool.name)) & clues.stems(self._request))

    def for_parameter(self, parameter: Parameter) -> tuple[list[Clue], int]:
        """The values that could be meant, and how many signs point to just these."""
        found, signs = self._all(parameter), int(parameter.kind == "enum")
        if parameter.kind == "boolean":
            return found, signs
        tests = [self._has_shape(parameter)]
        # Where there is nothing to tell apart, a word such as "text" is as likely to be part of the question.
        if sum(other.is_numeric == parameter.is_numeric for other in self._parameters) > 1 and not parameter.is_list:
            tests.append(self._is_labelled(parameter, found))
        for weight, test in zip((2, 1), tests, strict=False):
            if passed := list(filter(test, found)):
                found, signs = passed, signs + weight
        if parameter.kind == "string" and not parameter.is_list:
            found = [clue for clue in found if not self._is_echo(clue)] or found
        return found, signs

    def _is_echo(self, clue: Clue) -> bool:
        """Whether a text only repeats what the tool says of itself. A capital marks a name, which is kept."""
        if clue.start > 0 and not clue.value.islower():
            return False
        return clue.value.replace(" ", "").isalpha() and clues.stems(clue.value) <= self._described

    def _all(self, parameter: Parameter) -> list[Clue]:
        if parameter.kind == "enum":
            return clues.mentions(self._rest, parameter.item["enum"])
        if parameter.is_numeric:
            numbers = clues.numbers(self._rest)
            if sum(other.is_numeric for other in self._parameters) == 1:
                numbers = clues.with_fractions(self._rest, numbers)
            return [n for n in numbers if parameter.kind == "number" or isinstance(n.value, int)]
        if parameter.kind == "boolean" and not parameter.required and self.is_named(parameter):
            return [Clue(not clues.is_negated(self._rest), 0, 0)]
        if not is_copied(self._tool, parameter):
            return self._formula(parameter) if parameter.kind == "string" else []
        found = self._texts(parameter)
        least, most = parameter.item.get("minLength", 0), parameter.item.get("maxLength", len(self._rest))
        return [clue for clue in found if least <= len(clue.value) <= most]

    def _texts(self, parameter: Parameter) -> list[Clue]:
        marked = clues.handed_over(self._rest)
        if marked and len(marked) >= sum(other.kind == "string" and other.required for other in self.open):
            return marked
        text = clues.blank(self._rest, marked)
        names = clues.stems(" ".join([self._tool.name, *(other.name for other in self._parameters)]))
        is_prose = sum(other.kind == "string" for other in self._parameters) == 1 and not parameter.is_list

        def is_foreign(word: Clue) -> bool:
            stems = clues.stems(word.value)
            return not clues.is_filler(word.value) and not (word.value.replace("_", "").isalpha() and stems <= names)

        def may_border(word: Clue) -> bool:
            return is_foreign(word) or (is_prose and clues.is_filler(word.value) and word.start > 0)

        return marked + [
            Clue(text[run[0].start : run[-1].start] + run[-1].value, run[0].start, run[-1].end)
            for run in clues.stretches(text)
            if may_border(run[0]) and may_border(run[-1]) and any(is_foreign(word) for word in run)
        ]

    def _formula(self, parameter: Parameter) -> list[Clue]:
        """The examples show this value being composed, so the model writes it, unless the request spells it out."""
        values = [(one.request, str(one.arguments.get(parameter.name, ""))) for one in self._tool.examples]
        copied = [request for request, value in values if value in request and _FORMULA.fullmatch(value)]
        known = clues.stems(
            " ".join(["compute evaluate", self._tool.name, self._tool.description.partition("\n")[0], *copied])
        )
        if copied and (match := _FORMULA.search(self._rest)):
            clue = Clue(match[0], *match.span())
            rest = clues.blank(self._rest, [clue])
            if not clues.numbers(rest) and clues.stems(rest) <= known:  # "half of 3 + 5" says more than the formula
                return [clue]
        return []

    def _has_shape(self, parameter: Parameter) -> Callable[[Clue], bool]:
        shapes = [shape for name, shape in _SHAPES.items() if parameter.kind == "string" and parameter.is_called(name)]
        return lambda clue: any(re.fullmatch(shape, clue.value) for shape in shapes)

    def _is_labelled(self, parameter: Parameter, found: list[Clue]) -> Callable[[Clue], bool]:
        """Whether a value follows its parameter's name, as in "depth 3", or failing that precedes it."""
        others = clues.stems(" ".join(other.name for other in self._parameters if other is not parameter))
        own = clues.stems(parameter.name) - others
        leads = {word for name, words in _PREPOSITIONS.items() if parameter.is_called(name) for word in words}
        words = [Clue(match[0], *match.span()) for match in re.finditer(r"(?<![\w./])[^\W\d]+", self._rest)]
        names = [word for word in words if clues.stems(word.value) & own]
        labels = names + [word for word in words if word.value.lower() in leads]
        starts = {match.end() for word in labels if (match := _AFTER_LABEL.match(self._rest, word.end))}
        if any(clue.start in starts for clue in found):
            return lambda clue: clue.start in starts
        return lambda clue: any(
            clue.end <= word.start and _BEFORE_LABEL.fullmatch(self._rest, clue.end, word.start) for word in names
        )
