"""Muse: `invoke-xml` inside messages like Harmony's."""

import re

from ferrule.dialects.dialect import Dialect

DIALECT = Dialect(
    name="muse",
    reasoning=(("to=self<|message|>", None),),
    answers=("to=user<|message|>", re.compile(r"to=[\w.-]{1,200}<\|message\|>(?=<\w)")),
)
