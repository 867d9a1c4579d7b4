"""Tool files and folders of them, as a group of toolsets that follows their edits."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.catalog.plugin_files import load_each, python_files
from ferrule.catalog.tool_files import load_file
from ferrule.errors import ConfigError
from ferrule.sources.imported_files import may_import
from ferrule.sources.python_file import neighbours_of
from ferrule.sources.scripts.block import has_block
from ferrule.support.threads import in_thread
from ferrule.tools import Toolset
from ferrule.tools.toolset import Group, Sections, Unavailable, flatten, placeholder

if TYPE_CHECKING:
    from ferrule.sources.scripts.toolsets import Script

_Stamp = tuple[tuple[int, ...], ...]
"""Of a file, and of the neighbours that it imports."""
_REST_PER_LOOK = 10  # so that looking for edits takes a tenth of the time at most, however many files there are


class ToolFiles(Group):
    """Where two of `paths` have a tool of one name, the earlier wins."""

    def __init__(self, paths: Sequence[Path], timeout: float, sections: Sections = lambda name: {}) -> None:
        self._paths, self._timeout = [path.resolve() for path in paths], timeout
        self._sections = sections
        self._scripts: dict[Path, Script] = {}
        self._loaded: dict[Path, tuple[_Stamp, list[Toolset]]] = {}
        self._neighbours: dict[Path, list[Path]] = {}
        self._searched: dict[Path, list[Path]] = {}
        """For a file whose import is missing: the folders in which that may yet appear."""
        self._replaced: list[Toolset] = []
        self._skipped: list[Toolset] = []
        self._loading = threading.Lock()
        self._next_look = 0.0

    async def members(self) -> Sequence[Toolset]:
        if (now := time.monotonic()) >= self._next_look or self._loading.locked():
            if self._stamps() != {path: stamp for path, (stamp, _) in self._loaded.items()}:
                await in_thread(self.load)
            else:
                self._next_look = now + (time.monotonic() - now) * _REST_PER_LOOK
        return self.loaded()

    def loaded(self) -> list[Toolset]:
        return [toolset for _, toolsets in self._loaded.values() for toolset in toolsets] + self._skipped

    def neighbours(self) -> list[Path]:
        """The files that the loaded ones import from beside them."""
        return [file for files in self._neighbours.values() for file in files]

    def importable(self) -> list[Path]:
        """The neighbours, and the files that a tool may import only once it is called."""
        return [*self.neighbours(), *(file for path in self._loaded for file in may_import(path))]

    def load(self) -> list[Toolset]:
        """Import what is new or edited. Blocks."""
        with self._loading:
            stamps, old = self._stamps(), dict(self._loaded)
            stale = [path for path, stamp in stamps.items() if path not in old or old[path][0] != stamp]
            for path in self._scripts.keys() - (stamps.keys() - set(stale)):
                self._scripts.pop(path).retire()
            plain = [path for path in stale if not has_block(path)]
            loaded = load_each(plain, partial(load_file, sections=self._sections), self._timeout)
            results = dict(zip(plain, loaded, strict=True))
            results |= {path: self._load_script(path) for path in stale if path not in results}
            fresh = {
                path: [placeholder(Unavailable(path.stem, str(result), str(path)))]
                if isinstance(result, ConfigError)
                else result
                for path, result in results.items()
            }
            for path in stale:
                self._neighbours[path] = self._scripts[path].watched if path in self._scripts else neighbours_of(path)
                lacks_import = isinstance(getattr(results[path], "__cause__", None), ImportError)
                self._searched[path] = [path.parent, *map(Path, sys.path)] if lacks_import else []
                stamps[path] = (stamps[path][0], *self._stamps_around(path))
            self._loaded = {path: (stamp, fresh.get(path) or old.pop(path)[1]) for path, stamp in stamps.items()}
            # A run may still be using these, so they are closed only at the end.
            self._replaced += [one for _, toolsets in old.values() for one in toolsets if type(one) is not Toolset]
            self._skipped = [placeholder(one) for one in self._subfolders()]
            return self.loaded()

    def _load_script(self, path: Path) -> list[Toolset] | ConfigError:
        from ferrule.sources.scripts.toolsets import Script

        script = self._scripts[path] = Script(path)
        try:
            return script.load(self._sections, self._timeout)
        except ConfigError as error:
            return error

    async def aclose(self) -> None:
        replaced, self._replaced = self._replaced, []
        await Group(replaced + self.loaded()).aclose()

    def _subfolders(self) -> Iterator[Unavailable]:
        """Those with Python files that nothing has imported."""
        used = {folder for file in self.neighbours() for folder in file.parents}
        for folder in (one for path in self._paths for one in path.glob("[!_.]*/") if one.is_dir()):
            if folder not in used and folder.resolve() not in self._paths and any(folder.glob("[!_.]*.py")):
                reason = f"{folder} is a subfolder, so its files are not loaded. Move them up, or list it in tool_dirs."
                yield Unavailable(f"{folder.name}/", reason, str(folder), expected=True)

    def _stamps(self) -> dict[Path, _Stamp]:
        files = (path for given in self._paths for path in ([given] if given.is_file() else python_files(given)))
        return {path: (_stamp(path), *self._stamps_around(path)) for path in files}

    def _stamps_around(self, path: Path) -> _Stamp:
        return tuple(map(_stamp, (*self._neighbours.get(path, ()), *self._searched.get(path, ()))))


class EachFileOnce(Group):
    """Toolsets, without a second copy of a file that was reached in two ways."""

    async def members(self) -> Sequence[Toolset]:
        kept: dict[int, Toolset] = {}
        holders: dict[str, Toolset] = {}
        for given in self._members:
            for one in await flatten([given]):
                if not isinstance(given, ToolFiles) or holders.setdefault(os.path.realpath(one.source), given) is given:
                    kept[id(one)] = one
        return list(kept.values())


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:  # a broken link, which loading will report
        return ()
    return status.st_mtime_ns, status.st_size, status.st_ino
