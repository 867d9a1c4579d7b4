"""Any model, and any dialect whose markers were stripped: JSON envelopes."""

from ferrule.dialects.bodies.json_like import read_envelopes
from ferrule.dialects.dialect import Dialect, Form

DIALECT = Dialect(name="json", forms=(Form(r"(?:json\s*)?(?=\{|\[\s*(?:\{|\Z))", read_envelopes, shared=True),))
