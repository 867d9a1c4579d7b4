"""What a project's virtual environment needs of the Python that it was made from.

A command can write anything into a `.venv`. So its word only says where to look, and only what is a Python is shown.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from ferrule.support.places import real

_PROGRAM = re.compile(r"(python|pypy)[\d.]*t?")
_PARTS = ("lib*/python[23].*", "lib*/libpython[23]*", "lib/pypy3*", "bin/libpypy*", "include/python[23].*")
_TK = ("lib/libtcl*", "lib/libtk*", "lib/tcl[89]*", "lib/tk[89]*")
_CONDA = ("lib", "ssl/cacert.pem", "share/zoneinfo")
"""Its Python is linked against the libraries beside it."""
_ACTIVATED = ("pyvenv.cfg", "bin", "lib", "lib64", "include", "share", "ssl")


def base_programs(venv: Path) -> list[Path]:
    """The names under which a virtual environment looks for its Python."""
    programs = [venv / "bin/python"]
    with suppress(OSError):
        if (config := venv / "pyvenv.cfg").is_file():
            with config.open("rb") as file:
                homes = re.findall(rb"^home *= *(/[^\0\r\n]*)", file.read(8192), re.MULTILINE)
            programs += [Path(os.fsdecode(home), name) for home in homes[:1] for name in ("python3", "python")]
    return programs


def installation(program: Path) -> list[Path]:
    """The parts of the Python at this real path, or none if it is no Python. A prefix such as ~/.local holds more."""
    prefix = program.parent.parent
    if not (program.parent.name == "bin" and _PROGRAM.fullmatch(program.name) and os.path.isfile(program)):  # noqa: PTH113
        return []
    with suppress(OSError):
        if any(prefix.glob("lib*/py*/os.py")):
            patterns = (*_PARTS, *_TK, *(_CONDA if (prefix / "conda-meta").is_dir() else ()))
            parts = [part for pattern in patterns for part in prefix.glob(pattern)]
            return [program, *(part for part in parts if real(part, prefix).is_relative_to(prefix))]
    return []


def activated() -> Path | None:
    """The environment that the user started ferrule in, as with poetry or conda."""
    named = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or ""
    return Path(named) if named.startswith("/") and os.path.lexists(f"{named}/bin/python") else None


def activated_parts(prefix: Path) -> list[Path]:
    return [prefix / name for name in _ACTIVATED]
