"""DeepSeek V3.1: the markers of V3, with the name before the separator."""

from ferrule.dialects.bodies.json_like import read_after_separator
from ferrule.dialects.dialect import NAME, Dialect, Form
from ferrule.dialects.families import deepseek_v3

DIALECT = Dialect(name="deepseek-v31", forms=(Form(NAME + deepseek_v3.SEPARATOR, read_after_separator),))
