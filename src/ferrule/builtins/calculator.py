"""`calculate`: arithmetic read with `ast` and worked out node by node, so nothing but arithmetic can run."""

from __future__ import annotations

import ast
import math
import operator
import re
import unicodedata
import warnings
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

from ferrule.builtins import Surroundings
from ferrule.errors import ToolError
from ferrule.tools import Toolset, tool

Number = int | Fraction | float

MAX_DIGITS = 10_000
MAX_CHARS = 10_000
_MAX_BITS = math.ceil(MAX_DIGITS * math.log2(10))
_SYMBOLS = str.maketrans(
    {"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-", "π": "pi", "√": "sqrt", "\n": " ", "\r": " "}
)
_SUPERSCRIPTS = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau}


@tool(
    read_only=True,
    parameter_aliases={"expression": "text"},
    examples=[
        ("What is 310 + 42?", {"text": "310 + 42"}),
        ("Multiply 18 by 7.5", {"text": "18 * 7.5"}),
        ("What is the square root of 2, plus 3 to the power 4?", {"text": "sqrt(2) + 3^4"}),
        ("What is 20% of 45?", {"text": "20 / 100 * 45"}),
        ("How much is (9021 - 877) / 4?", {"text": "(9021 - 877) / 4"}),
    ],
)
def calculate(text: str) -> str:
    """Work out a maths expression exactly.

    Args:
        text: Numbers with + - * / // % ^, brackets, pi, e, and functions such as sqrt, log, sin and factorial.
    """
    if len(text) > MAX_CHARS:
        raise ToolError(f"The expression is over {MAX_CHARS:,} characters. Work it out in parts.")
    source = _SUPERSCRIPTS.sub(r"^(\g<0>)", re.sub(r"√([\d.]+)", r"√(\1)", text))
    source = unicodedata.normalize("NFKC", source).translate(_SYMBOLS).strip().rstrip("=? ")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval")
        return _format(_evaluate(tree.body, source.encode()))
    except SyntaxError:
        raise ToolError(f"Cannot read {text[:100]!r}. Write only the expression, such as 2 * (3 + 4)^2.") from None
    except ZeroDivisionError:
        raise ToolError("The expression divides by zero.") from None
    except OverflowError:
        raise ToolError(f"A number is too large: the limit is {MAX_DIGITS:,} digits, or 1e308 if inexact.") from None
    except (RecursionError, MemoryError):
        raise ToolError("The expression is nested too deeply. Work it out in parts.") from None
    except (ValueError, TypeError) as error:
        raise ToolError(f"The expression has no real value: {error}.") from None


def _evaluate(node: ast.expr, source: bytes) -> Any:
    match node:
        case ast.Constant(int(whole)):
            return whole
        case ast.Constant(float()):  # from its digits, so that 0.1 + 0.2 is 0.3
            written = Decimal(source[node.col_offset : node.end_col_offset].decode())
            _afford(abs(written.adjusted()) * math.log2(10))
            return _checked(Fraction(written))
        case ast.Name(name) | ast.Attribute(ast.Name("math"), name) if name.lower() in _CONSTANTS:
            return _CONSTANTS[name.lower()]
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return _evaluate(operand, source) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp():
            chain = []  # a long sum leans left, and would pass the recursion limit
            while isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
                chain.append(node)
                node = node.left
            if chain:
                value = _evaluate(node, source)
                for link in reversed(chain):
                    value = _checked(_OPERATORS[type(link.op)](value, _evaluate(link.right, source)))
                return value
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPERATORS:
            return _OPERATORS[type(comparison)](_evaluate(left, source), _evaluate(right, source))
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("math"), name), given, []) if name.lower() in _FUNCTIONS:
            listed = given[0].elts if len(given) == 1 and isinstance(given[0], ast.List) else given
            values = [_evaluate(one, source) for one in listed]
            result = _checked(_FUNCTIONS[name.lower()](*values))
            # Rounding a large inexact number must not make its last digits look exact.
            return float(result) if not -(2**53) <= result <= 2**53 and float in map(type, values) else result
        case ast.Tuple():
            raise ToolError("Give one expression, with no commas in its numbers: 1234.5, not 1,234.5.")
    raise ToolError(
        f"{source[node.col_offset : node.end_col_offset].decode()[:60]!r} is not supported. "
        f"Use numbers, + - * / // % ^, {', '.join(_CONSTANTS)} and these functions: {', '.join(_FUNCTIONS)}."
    )


def _bits(value: Number) -> float:
    return 0 if isinstance(value, float) else math.log2(max(abs(value.numerator), value.denominator))


def _afford(bits: float) -> None:
    """Refuse before the work is done: one big multiplication cannot be interrupted."""
    if bits > _MAX_BITS:
        raise OverflowError


def _checked(value: Number) -> Number:
    if isinstance(value, float):
        if not math.isfinite(value):
            raise OverflowError
        return value
    _afford(_bits(value))
    return value.numerator if value.denominator == 1 else value


def _divide(left: Number, right: Number) -> Number:
    return left / right if isinstance(left, float) else Fraction(left) / right


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(exponent, int) and not isinstance(base, float):
        if base in (-1, 0, 1):
            exponent = exponent and (2 - exponent % 2) * (1 if exponent > 0 else -1)
        if isinstance(base, int) or _bits(base) * abs(exponent) <= _MAX_BITS:
            _afford(_bits(base) * abs(exponent))
            return Fraction(base) ** exponent
    return math.pow(base, exponent)


def _sqrt(value: Number) -> Number:
    if isinstance(value, int) and value >= 0 and (root := math.isqrt(value)) ** 2 == value:
        return root
    return math.sqrt(value)


def _factorial(n: int) -> int:
    _afford(math.lgamma(n + 1) / math.log(2) if n > 0 else 0)
    return math.factorial(n)


def _comb(n: int, k: int) -> int:
    if (fewer := min(k, n - k)) > 0:
        _afford(fewer * (math.log2(n) - math.log2(fewer)))
    return math.comb(n, k)


def _perm(n: int, k: int) -> int:
    if 0 < k <= n:
        _afford(k * (math.log2(n) - math.log2(math.e)))
    return math.perm(n, k)


def _lcm(*values: int) -> int:
    _afford(sum(map(_bits, values)))
    return math.lcm(*values)


def _round(value: Number, places: int = 0) -> Number:
    """Halves round away from zero, as people expect, and not to the even neighbour."""
    scale = _power(10, places)
    sign = -1 if value < 0 else 1
    return _divide(sign * math.floor(sign * value * scale + Fraction(1, 2)), scale)


def _sum(*values: Number) -> Number:
    total: Number = 0
    for value in values:
        total = _checked(total + value)
    return total


def _format(value: Number) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{Decimal(value):f}"  # str() refuses integers past 4,300 digits
    if isinstance(value, float):
        return f"{value:.15g}"
    whole_digits = Decimal(abs(value.numerator) // value.denominator).adjusted() + 1
    quotient = Context(prec=whole_digits + 15).divide(value.numerator, value.denominator)
    return f"{quotient:f}" if quotient.adjusted() > -20 else str(quotient)


_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_FROM_MATH = ("atan2", "exp", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot", "degrees", "radians")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sqrt": _sqrt,
    "pow": _power,
    "abs": abs,
    "round": _round,
    "min": min,
    "max": max,
    "sum": _sum,
    "factorial": _factorial,
    "comb": _comb,
    "perm": _perm,
    "lcm": _lcm,
    "ln": math.log,
    **{name: getattr(math, name) for name in ("gcd", "floor", "ceil", "trunc", *_FROM_MATH, *_TRIGONOMETRY)},
    **{prefix + name: getattr(math, f"a{name}") for prefix in ("a", "arc") for name in _TRIGONOMETRY},
    "arctan2": math.atan2,
}


def toolset(_: Surroundings) -> Toolset:
    made = Toolset("calculate", [calculate])
    made.description = "Exact arithmetic."
    return made
