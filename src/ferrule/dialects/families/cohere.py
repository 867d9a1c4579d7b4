"""Command R7B and Command A: a JSON list between action tokens."""

from ferrule.dialects.dialect import Dialect

DIALECT = Dialect(
    name="cohere",
    wrappers=("<|START_ACTION|>",),
    closers=("<|END_ACTION|>",),
    reasoning=(("<|START_THINKING|>", "<|END_THINKING|>"),),
    separators=("<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|START_TEXT|>", "<|END_TEXT|>"),
    ends=("<|END_OF_TURN_TOKEN|>",),
    results=("<|START_TOOL_RESULT|>", "<|START_OF_TURN_TOKEN|>"),
)
