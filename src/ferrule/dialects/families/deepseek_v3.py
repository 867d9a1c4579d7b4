"""DeepSeek V3, R1 and the distilled models: `function`, a separator, the name and fenced JSON."""

import re

from ferrule.dialects.bodies.json_like import read_after_separator
from ferrule.dialects.dialect import NAME, Dialect, Form

SEPARATOR = r"\s*<\s?[|｜]+\s?tool[▁_ ]sep\s?[|｜]+\s?>\s*"

DIALECT = Dialect(
    name="deepseek-v3",
    wrappers=(
        "<｜tool▁calls▁begin｜>",
        # Step 3 puts an `<invoke>` after the separator.
        re.compile(rf"function{SEPARATOR}(?=<\w+:invoke)"),
        "<｜tool▁call▁begin｜>",
    ),
    closers=("<｜tool▁calls▁end｜>", "<｜tool▁call▁end｜>"),
    forms=(Form(rf"function{SEPARATOR}{NAME}", read_after_separator),),
    ends=("<｜end▁of▁sentence｜>",),
    results=("<｜tool▁outputs▁begin｜>", "<｜tool▁output▁begin｜>", "<｜User｜>"),
)
