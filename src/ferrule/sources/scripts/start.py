"""Begin a tool file's process: `start.py FILE LENDER...`. This is a program, run by the environment's Python.

ferrule is not installed there. It is imported from where this file is, and its libraries come from the lenders only
if the environment lacks them. Nothing else of ferrule's environment can be imported.
"""

import os
import sys
from collections.abc import Collection, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

LENT = (
    *("docstring_parser", "jsonschema_rs", "yaml"),
    *("pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"),
)


class Lender:
    def __init__(self, names: Collection[str], places: Sequence[str]) -> None:
        self._names, self._places = names, places

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(fullname, self._places) if fullname in self._names else None


sys.meta_path.insert(0, Lender(["ferrule"], [str(Path(__file__).parents[3])]))
if __name__ == "__main__":
    # The channel moves aside, so that neither `input()` nor a program that the tool starts can touch it.
    reading, writing = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.meta_path.append(Lender(LENT, sys.argv[2:]))
    del sys.argv[:1], sys.argv[1:]
    import_module("ferrule.catalog.script_host").serve(
        Path(sys.argv[0]), os.fdopen(reading, "rb"), os.fdopen(writing, "wb")
    )
