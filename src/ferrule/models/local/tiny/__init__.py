"""What only a tiny model needs. Nothing outside this package knows of these tricks.

SmolLM2-135M cannot follow a tool list or a history. It can continue a pattern, so each decision is put to it as
a small question after worked examples, with a grammar that keeps the answer well formed.
"""

from ferrule.models.local.header import Header
from ferrule.models.local.tiny.turn import reply as reply


def is_smollm2(header: Header) -> bool:
    return "smollm2" in header.name.lower()


def is_tiny(header: Header) -> bool:
    """The 135M and 360M models, but not the 1.7B one."""
    return is_smollm2(header) and header.width < 1024
