"""Gemma 3, and Gemini when it falls back to text: Python calls in a `tool_code` fence."""

from ferrule.dialects.dialect import Dialect

DIALECT = Dialect(
    name="gemma3",
    spellings=("print(", "default_api."),
    wrappers=("```tool_code", "```tool_call"),
    ends=("<end_of_turn>", "<eos>"),
    results=("```tool_output", "<start_of_turn>"),
)
