"""Import a user's Python file, or say on which line and why that failed."""

from __future__ import annotations

import hashlib
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from ferrule.errors import ConfigError, FerruleError
from ferrule.packages import install_remedy
from ferrule.redaction import describe, redact


def import_file(path: Path) -> ModuleType:
    """Run the file under a private name, so that a tool called `arxiv.py` cannot hide the package `arxiv`."""
    path = path.resolve()
    name = f"_ferrule_file_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that neighbours are found but hide nothing
    try:
        # From source: cached bytecode misses an edit of the same size within a second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise failure_in(path, error) from error
    return module


def failure_in(path: Path, error: BaseException) -> ConfigError:
    """An error from the user's code, with the file's own line."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    number, code = (frames[-1].lineno, frames[-1].line) if frames else (None, None)
    cause = str(error) if isinstance(error, FerruleError) else describe(error)
    if isinstance(error, SyntaxError) and not frames:
        number, code, cause = error.lineno, error.text, f"{type(error).__name__}: {error.msg}"
        if "null bytes" in cause or "decode" in cause or "UTF-8" in cause:
            code, cause = None, "it is not UTF-8 text. Save it as UTF-8."
    lines = [f"{path}, line {number}: {cause}" if number else f"{path}: {cause}"]
    if code:
        lines.append(f"    {redact(code.strip())}")
    if isinstance(error, SystemExit):
        lines.append('Put what runs as a script under `if __name__ == "__main__":`.')
    if remedy := install_remedy(error):
        lines.append(remedy)
    return ConfigError("\n".join(lines))
