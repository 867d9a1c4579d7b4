"""Settings files whose values know where they stand, so that a mistake can name its file, line and key."""

from ferrule.yaml_file.entry import Entry, Source, VariableError, closest, fold, suggestion
from ferrule.yaml_file.reading import parse, read, read_text, variable

__all__ = [
    "Entry",
    "Source",
    "VariableError",
    "closest",
    "fold",
    "parse",
    "read",
    "read_text",
    "suggestion",
    "variable",
]
