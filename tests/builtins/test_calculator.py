import math
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule import ToolError
from ferrule.builtins.calculator import calculate


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12345 + 67890", "80235"),
        ("2^100", str(2**100)),
        ("2 * 3^2 + 1", "19"),
        ("-2^2", "-4"),
        ("2^3^2", "512"),
        ("10^40 / 10^10 + 1", str(10**30 + 1)),
        ("10^5000 + 1", "1" + "0" * 4999 + "1"),
        ("0.1 + 0.2", "0.3"),
        ("1 / 3", "0.333333333333333"),
        ("2^-2", "0.25"),
        ("(-1)^(10^100 + 1)", "-1"),
        ("7 // 2 + 7 % 2", "4"),
        ("sqrt(2)*3**2", "12.7279220613579"),
        ("sqrt(10^60)", str(10**30)),
        ("factorial(25)", str(math.factorial(25))),
        ("math.log(e) + Sin(pi / 2) + arctan(0)", "2"),
        ("round(2.5) + round(-1.005, 2)", "1.99"),
        ("max([1, 5]) + sum(1, 2) + comb(5, 2)", "18"),
        ("1.0001^100000", "22015.4560485"),
        ("（３ × ４） ÷ 2 − 2² =", "2"),
        ("floor(10^30 * sqrt(2))", "1.4142135623731e+30"),
        ("√16 + 1", "5"),
        ("9.11 < 9.9", "true"),
        ("+".join(["1"] * 1500), "1500"),
    ],
    ids=lambda text: text[:30],
)
def test_values(text, value):
    assert calculate(text).startswith(value) if "." in value else calculate(text) == value


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("9**9**9**9", "too large"),
        ("factorial(10^9)", "too large"),
        ("comb(10^9, 10^8)", "too large"),
        ("perm(10^9, 10^8)", "too large"),
        ("round(1, 10^9)", "too large"),
        ("1e999999999", "too large"),
        ("10^9000 * 10^9000", "too large"),
        ("exp(1000)", "too large"),
        ("1 / 0", "divides by zero"),
        ("sqrt(-1)", "no real value"),
        ("(-8)^0.5", "no real value"),
        ("1,234 + 5", "no commas"),
        ("2 +", "Cannot read"),
        ("", "Cannot read"),
        ("open('x')", "not supported"),
        ("(1).real", "not supported"),
        ("1 << 99", "not supported"),
        ("'a' * 9", "not supported"),
        ("-" * 9000 + "1", "nested too deeply"),
        ("1" * 20_000, "over 10,000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(text, why):
    with pytest.raises(ToolError, match=why):
        calculate(text)


@given(st.lists(st.sampled_from([*"0129.+-*/^%(),e ", "sqrt(", "factorial(", "round(", "pi", "\0", "é"]), max_size=14))
def test_any_text_gives_a_number_or_a_tool_error(pieces):
    with suppress(ToolError):
        assert calculate("".join(pieces))[-1].isdigit()


@given(st.integers(-(10**40), 10**40), st.integers(1, 10**40))
def test_integers_are_exact(a, b):
    assert calculate(f"({a}) * {b} / {b} - {b}") == str(a - b)
