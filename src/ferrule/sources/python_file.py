"""Import a user's Python file, or say on which line and why that failed.

Each folder is a package with a private name, and its files have an `__import__` of their own. So they find their
neighbours by bare name while `sys.path` stays as it is, and a tool called `arxiv.py` cannot hide the package `arxiv`.
"""

from __future__ import annotations

import builtins
import hashlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from pathlib import Path
from types import ModuleType
from typing import Any

from ferrule.errors import ConfigError, FerruleError
from ferrule.support.packages import install_remedy
from ferrule.support.printing import PRIVATE_PREFIX
from ferrule.support.redaction import describe, redact

StandIns = Callable[[str, Sequence[str], int], ModuleType | None]
"""Asked first about each import, with `__import__`'s name, fromlist and level. None lets the import go on."""

_folders: dict[str, _Folder] = {}


def import_file(path: Path, stand_ins: StandIns | None = None) -> ModuleType:
    """Run the file anew. One that its neighbours import is shared with them, and runs again only after an edit."""
    try:
        file, folder = _locate(path)
        folder.stand_ins = stand_ins or folder.stand_ins
        return folder.load(file)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise failure_in(path, error) from error


def neighbours_of(path: Path) -> list[Path]:
    """The other files that went into a file when it was last imported."""
    file, folder = _locate(path)
    return [Path(name) for name in list(folder.sources.get(file.stem.replace(".", "-"), ())) if name != str(file)]


def _locate(path: Path) -> tuple[Path, _Folder]:
    file = path.resolve() if path.is_symlink() else path.absolute()
    package = PRIVATE_PREFIX + hashlib.sha256(os.fsencode(file.parent)).hexdigest()[:12]
    return file, _folders.get(package) or _folders.setdefault(package, _Folder(package, file.parent))


def was_imported(value: object, module: ModuleType) -> bool:
    """Whether a file from `import_file` took this object from another module."""
    return isinstance(module.__loader__, _Loader) and id(value) in module.__loader__.taken


def classes_in(module: ModuleType) -> list[type]:
    """The classes that a file defines itself."""
    # Not isinstance, which would wake a lazy proxy by asking for its __class__.
    classes = {id(value): value for value in vars(module).values() if issubclass(type(value), type)}
    return [cls for cls in classes.values() if cls.__module__ == module.__name__]


def failure_in(path: Path, error: BaseException) -> ConfigError:
    """An error from the user's code, with the file's own line."""
    own = {str(path), str(path.absolute()), os.path.realpath(path)}
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own]
    number, code = (frames[-1].lineno, frames[-1].line) if frames else (None, None)
    cause = redact(str(error)) if isinstance(error, FerruleError) else describe(error)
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


class _Folder:
    """One folder's modules. A `unit` is a file or a package directly in it."""

    def __init__(self, package: str, path: Path) -> None:
        self.package, self.path, self.real_path = package, path, path.resolve()
        self.stand_ins: StandIns | None = None
        self.builtins = vars(builtins) | {"__import__": self._import}
        self.sources: dict[str, dict[str, bytes]] = {}
        """For each unit, the files that went into it, its neighbours' too, as they were then."""
        self._shared: set[str] = set()
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(path)]
        self._module = sys.modules.setdefault(package, importlib.util.module_from_spec(spec))
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)

    def load(self, file: Path) -> ModuleType:
        unit = file.stem.replace(".", "-")
        name = f"{self.package}.{unit}"
        if unit in self._shared:
            self._forget_if_edited(unit)
            if getattr(sys.modules.get(name), "__file__", None) == str(file):
                return importlib.import_module(name)  # this waits, if another thread is still running it
        self.sources.pop(unit, None)
        loader = _Loader(name, str(file))
        spec = importlib.util.spec_from_file_location(name, file, loader=loader, submodule_search_locations=None)
        assert spec
        module = _import_from_spec(spec)
        setattr(self._module, unit, module)
        return module

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        names, scope = fromlist or (), globals or {}
        module = self.stand_ins(name, names, level) if self.stand_ins else None
        if module is None:
            module = self._find(name, scope, names, level)
        if names and locals is globals and isinstance(loader := scope.get("__loader__"), _Loader):
            members = getattr(module, "__dict__", {})
            taken = members.values() if "*" in names else map(members.get, names)
            loader.taken.update({id(value): value for value in taken})
        return module

    def _find(self, name: str, scope: Mapping[str, Any], names: Sequence[str], level: int) -> ModuleType:
        importer, top = _unit_of(scope.get("__name__", "")), name.partition(".")[0]
        if level:
            target = importlib.util.resolve_name("." * level + name, scope.get("__package__"))
        elif top not in sys.modules and self._is_neighbour(top, importer):
            target = f"{self.package}.{name}"
        else:
            return builtins.__import__(name, None, None, names)
        units = {_unit_of(target)} if target != self.package else set(names)
        for unit in units - {importer}:
            self._shared.add(unit)
            self._forget_if_edited(unit)
        module = builtins.__import__(target, None, None, names)
        for unit in units - {importer}:
            self.sources.setdefault(importer, {}).update(self.sources.get(unit, {}))
        return module if names else sys.modules[f"{self.package}.{top}"]

    def _is_neighbour(self, top: str, importer: str) -> bool:
        """Whether a bare name means something in this folder. An installed package comes first."""
        entry = self.path / top
        if not (entry.is_dir() or any(Path(f"{entry}{end}").is_file() for end in (".py", *EXTENSION_SUFFIXES))):
            return False
        # Tool folders may be on sys.path: some plugins put theirs there, and `python -m` adds the current one.
        spec, ours = importlib.util.find_spec(top), {folder.real_path for folder in list(_folders.values())}
        places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
        if spec and not (spec.has_location or spec.submodule_search_locations):  # built into Python
            return False
        if any(Path(place).parent.resolve() not in ours for place in places):
            return False
        if spec and (hidden := PathFinder.find_spec(top, [one for one in sys.path if Path(one).resolve() not in ours])):
            _import_from_spec(hidden)
            return False
        if top == importer and not (entry / "__init__.py").is_file():
            raise ModuleNotFoundError(f"No module named {top!r}", name=top)  # arxiv.py does not mean itself
        return True

    def _forget_if_edited(self, unit: str) -> None:
        try:
            if all(Path(file).read_bytes() == source for file, source in list(self.sources.get(unit, {}).items())):
                return
        except OSError:
            pass  # a file that is gone counts as edited
        self.sources.pop(unit, None)
        vars(self._module).pop(unit, None)
        for name in list(sys.modules):
            if f"{name}.".startswith(f"{self.package}.{unit}."):
                sys.modules.pop(name, None)


class _Loader(SourceFileLoader):
    """Always from source: bytecode would litter the folder, and miss an edit of the same size within a second."""

    def __init__(self, fullname: str, path: str) -> None:
        super().__init__(fullname, path)
        self.taken: dict[int, object] = {}

    def exec_module(self, module: ModuleType) -> None:
        folder, source = _folders[self.name.partition(".")[0]], self.get_data(self.path)
        folder.sources.setdefault(_unit_of(self.name), {})[self.path] = source
        vars(module)["__builtins__"] = folder.builtins
        exec(compile(source, self.path, "exec", dont_inherit=True), vars(module))


class _Finder:
    """Finds the modules under the private packages, and no others."""

    @staticmethod
    def find_spec(fullname: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (path and fullname.startswith(PRIVATE_PREFIX)):
            return None
        finder = FileFinder(next(iter(path)), (_Loader, [".py"]), (ExtensionFileLoader, EXTENSION_SUFFIXES))
        return finder.find_spec(fullname)


def _unit_of(module_name: str) -> str:
    return module_name.partition(".")[2].partition(".")[0]


def _import_from_spec(spec: ModuleSpec) -> ModuleType:
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        if spec.loader:
            spec.loader.exec_module(module)
    except BaseException:
        sys.modules.pop(spec.name, None)
        raise
    return module
