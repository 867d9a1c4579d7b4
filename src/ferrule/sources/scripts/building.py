"""Build with uv the environment that a block asks for. Files whose blocks say the same share one.

It holds the file's dependencies and nothing else. ferrule and the few libraries that describe a tool are lent to the
process, so they can never clash with what the file pins.
"""

from __future__ import annotations

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from ferrule.errors import ConfigError
from ferrule.sources.scripts import variables
from ferrule.sources.scripts.block import read_block, write_block
from ferrule.support.home import home
from ferrule.support.packages import requirements_of, sync_command
from ferrule.support.redaction import redact

FORMAT = 1
"""Of all that is kept here. Another number is another folder, since everything can be built again."""
_LENT = ("docstring-parser", "jsonschema-rs", "pydantic", "pyyaml")
_OLDEST_PYTHON = "3.11"


class Environment:
    def __init__(self, path: Path) -> None:
        self._path, self._block = path, read_block(path)
        key = digest([self._block, sys.implementation.cache_tag, sys.platform, platform.machine()])
        self.folder = home() / "environments" / f"v{FORMAT}" / key
        self.marker = self.folder / "built"
        """Written last, so that a build which was cut off does not count."""
        self._venv, self._lent = self.folder / "venv", self.folder / "lent"
        self.python = self._venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    @property
    def is_built(self) -> bool:
        return self.marker.exists() and self.python.exists()

    @property
    def lenders(self) -> list[str]:
        """Where the libraries that ferrule lends are. Its own copies fit only its own Python."""
        return [str(self._lent)] if self._lent.exists() else [place for place in sys.path if Path(place).is_absolute()]

    def activated(self, given: dict[str, str]) -> dict[str, str]:
        path = os.pathsep.join([str(self.python.parent), *os.get_exec_path()])
        return given | {"VIRTUAL_ENV": str(self._venv), "PATH": path}

    def require(self) -> None:
        if not self.is_built:
            command = sync_command(self._path)
            raise ConfigError(f"{self._path} has dependencies that are not installed yet. Install them with: {command}")

    def build(self) -> None:
        """Blocks. Does nothing if it is built."""
        from filelock import FileLock

        try:
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.folder.with_suffix(".lock")):
                if not self.is_built:
                    self._build_anew()
        except OSError as error:
            raise ConfigError(f"The environment of {self._path} cannot be built in {self.folder}: {error}.") from None

    def _build_anew(self) -> None:
        python = self._choose_python()
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        try:
            (self.folder / "block.py").write_text(write_block(self._block), encoding="utf-8")
            self._uv("venv", "--no-project", "--python", python, str(self._venv))
            self._uv("sync", "--script", "block.py", "--active", "--python", str(self.python))
            if python != sys.executable:
                lent = [one for one in requirements_of() if one.startswith(_LENT)]
                self._uv("pip", "install", "--python", str(self.python), "--target", str(self._lent), *lent)
            self.marker.touch()
        finally:
            if not self.marker.exists():
                shutil.rmtree(self.folder, ignore_errors=True)

    def _choose_python(self) -> str:
        """Ours if it will do, and else the versions among which uv is to find one."""
        from packaging.specifiers import SpecifierSet

        wanted = SpecifierSet(self._block.get("requires-python", ""))
        if wanted.contains(platform.python_version().rstrip("+"), prereleases=True):
            return sys.executable
        usable = wanted & f">={_OLDEST_PYTHON}"
        if not any(f"3.{minor}.{patch}" in usable for minor in range(40) for patch in range(40)):
            raise ConfigError(
                f"{self._path} asks for Python {wanted}, but a tool file needs {_OLDEST_PYTHON} or newer. "
                "Change requires-python, or offer the tools as an MCP server."
            )
        return str(usable)

    def _uv(self, *words: str) -> None:
        from uv import find_uv_bin

        done = subprocess.run(
            [find_uv_bin(), "--quiet", "--color", "never", *words],
            cwd=self.folder,  # away from the workspace, whose uv.toml nobody has trusted
            env=variables.for_uv() | {"VIRTUAL_ENV": str(self._venv)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode:
            said = redact(done.stderr.decode(errors="replace").strip())
            remedy = "Check its script block and the network."
            raise ConfigError(f"The dependencies of {self._path} could not be installed. {remedy}\n{said}")


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:24]
