"""The grammar is read back by a small interpreter of GBNF, and held against a real validator."""

import json
import random
import re

import jsonschema_rs
import pytest

from ferrule.models.local.grammar import Grammar, encode

TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]|\{\d+,?\d*\}|[\w-]+|[()|?*+]')
ALPHABET = [chr(code) for code in range(128)] + ["é", "語", "🙂"]
AWKWARD = ['say "hi"', "back\\slash", "line\nbreak", "größe", "a]b", "", "x"]


class Language:
    def __init__(self, schema):
        grammar = Grammar()
        lines = [line.split(" ::= ", 1) for line in grammar.text(grammar.add(schema)).split("\n")[:-1]]
        self.rules = {name: self.parse([*TOKEN.findall(body), ")"]) for name, body in lines}

    def parse(self, tokens):
        """Alternatives, each a list of [atom, least, most]."""
        alternatives = [[]]
        while (token := tokens.pop(0)) != ")":
            if token == "|":
                alternatives.append([])
            elif token in "?*+":
                alternatives[-1][-1][1:] = {"?": (0, 1), "*": (0, 999), "+": (1, 999)}[token]
            elif token[0] == "{":
                bounds = token[1:-1].split(",")
                alternatives[-1][-1][1:] = int(bounds[0]), int(bounds[-1] or 999)
            else:
                alternatives[-1].append([self.parse(tokens) if token == "(" else token, 1, 1])
        return alternatives

    @staticmethod
    def text_of(atom):
        return re.sub(r"\\x(..)|\\(.)", lambda m: chr(int(m[1], 16)) if m[1] else m[2], atom[1:-1])

    def sample(self, rng, atom="root"):
        if isinstance(atom, list):
            counted = [(inner, rng.randint(least, min(most, least + 2))) for inner, least, most in rng.choice(atom)]
            return "".join(self.sample(rng, inner) for inner, count in counted for _ in range(count))
        if atom[0] == "[":
            return rng.choice(re.findall(atom, "".join(ALPHABET)))
        return self.text_of(atom) if atom[0] == '"' else self.sample(rng, self.rules[atom])

    def ends(self, atom, text, start):
        if isinstance(atom, list):
            return {end for sequence in atom for end in self.ends_of_sequence(sequence, text, start)}
        if atom[0] == "[":
            return {start + 1} if re.match(atom, text[start:]) else set()
        if atom[0] == '"':
            return {start + len(self.text_of(atom))} if text.startswith(self.text_of(atom), start) else set()
        return self.ends(self.rules[atom], text, start)

    def ends_of_sequence(self, sequence, text, start):
        places = {start}
        for atom, least, most in sequence:
            reached, places, count = places, set(), 0
            while reached and count <= most:
                places |= reached if count >= least else set()
                reached = {end for at in reached for end in self.ends(atom, text, at)} if count < most else set()
                count += 1
        return places

    def admits(self, value):
        return len(encode(value)) in self.ends("root", encode(value), 0)


def random_case(rng, depth=0):
    """A schema, and a value that fits it."""
    low = rng.randint(-1200, 1200)
    high = low + rng.choice([0, 7, 95, 2500])
    choices = rng.sample([*AWKWARD, 1, 2.5, None, True], 3)
    leaves = [
        ({"type": "integer", "minimum": low, "exclusiveMaximum": high + 1}, rng.randint(low, high)),
        ({"type": "integer", "minimum": low}, high),
        ({"type": "string"}, rng.choice(AWKWARD)),
        ({"type": "string", "minLength": 2, "maxLength": 3}, "abc"),
        ({"type": ["number", "null"]}, rng.choice([None, -0.25, 3, 1e-07])),
        ({"enum": choices}, choices[1]),
        ({}, {"free": [1, "two", False]}),
    ]
    if depth > 2 or rng.random() < 0.3:
        return rng.choice(leaves)
    cases = {key: random_case(rng, depth + 1) for key in rng.sample(AWKWARD, 3)}
    (first, one), (second, two), _ = cases.values()
    required = [key for key in cases if rng.random() < 0.4]
    record = {"type": "object", "properties": {key: case[0] for key, case in cases.items()}, "required": required}
    filled = {key: case[1] for key, case in cases.items() if key in required or rng.random() < 0.5}
    return rng.choice(
        [
            (record | {"additionalProperties": False}, filled),
            ({"type": "array", "items": first, "minItems": rng.randint(0, 2), "maxItems": 2}, [one, one]),
            ({"type": "array", "prefixItems": [first, second]}, [one, two]),
            ({"type": "object", "additionalProperties": first}, {"k": one}),
            ({"anyOf": [first, second]}, two),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_grammar_admits_only_valid_values_and_misses_none(seed):
    rng = random.Random(seed)
    for _ in range(60):
        schema, value = random_case(rng)
        language, validator = Language(schema), jsonschema_rs.validator_for(schema)

        assert language.admits(value), (schema, value)
        for text in (language.sample(rng) for _ in range(8)):
            assert validator.is_valid(json.loads(text)), (schema, text)


@pytest.mark.parametrize(("low", "high"), [(0, 0), (1, 14), (-105, 230), (-30, -9), (99, 1001)])
def test_integer_range_is_exact(low, high):
    language = Language({"type": "integer", "minimum": low, "maximum": high})

    assert [n for n in range(low - 120, high + 120) if language.admits(n)] == list(range(low, high + 1))


def test_recursive_schema_nests_to_any_depth():
    node = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/node"}}}}
    language = Language({"$ref": "#/$defs/node", "$defs": {"node": node}})

    assert language.admits({"kids": [{"kids": [{}, {"kids": []}]}]})
    assert not language.admits({"kids": [{"kids": [3]}]})


def test_a_reference_with_escapes_is_followed():
    language = Language({"$ref": "#/$defs/Page%5Bint%5D", "$defs": {"Page[int]": {"type": "integer"}}})

    assert language.admits(1)
    assert not language.admits("one")


def test_all_of_needs_the_keys_of_every_branch():
    branches = [{"properties": {key: {"type": "integer"}}, "required": [key]} for key in "ab"]
    language = Language({"allOf": branches})

    assert language.admits({"a": 1, "b": 2})
    assert not language.admits({"b": 2})


@pytest.mark.parametrize("key", ["anyOf", "allOf"])
def test_schema_that_only_refers_to_itself_ends(key):
    assert Language({key: [{"$ref": "#"}]}).admits(1)
