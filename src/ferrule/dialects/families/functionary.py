"""Functionary 3.2: `>>>` before each name. The first is in the prompt, so that call looks like `glm4`."""

from ferrule.dialects.bodies.json_like import read_named
from ferrule.dialects.dialect import NAME, Dialect, Form

DIALECT = Dialect(
    name="functionary",
    forms=(Form(rf">>>{NAME}\n(?=\{{)", read_named, start=r">>>(?=\w)", word=">>>"),),
    separators=(">>>all\n",),
)
