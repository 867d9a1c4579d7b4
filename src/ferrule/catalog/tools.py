"""Turn the entries of `tools=[...]` and `-t` into toolsets, and know every tool that the user has."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ferrule.builtins import SHIPPED, Surroundings
from ferrule.catalog.converting import convert
from ferrule.catalog.shipped import holders
from ferrule.compat.agent_brain import BaseTool
from ferrule.errors import ConfigError
from ferrule.limits import Limits
from ferrule.support.home import expand_user
from ferrule.tools import Tool, Toolset

if TYPE_CHECKING:
    from ferrule.catalog.library import Library
    from ferrule.catalog.settings.groups import GroupSpec

ToolEntry = Tool | Toolset | BaseTool | Callable[..., Any] | str | os.PathLike[str]

_DOCUMENT_SUFFIXES = (".json", ".yaml", ".yml")
_DOCUMENT = re.compile(r"\.(?:json|ya?ml)$|openapi|api-docs", re.IGNORECASE)


class Resolver:
    """Without a `library`, the settings are read only for a name, and tool folders only if it is no built-in's."""

    def __init__(
        self, workspace: Path | None = None, limits: Limits | None = None, library: Library | None = None
    ) -> None:
        self._workspace, self._limits = workspace, limits or Limits()
        self._has_library = library is not None
        self._code_paths: list[Path] = []
        if library:
            self._library = library

    def toolsets(self, entries: Iterable[ToolEntry], *, by_user: bool = True) -> list[Toolset]:
        """`by_user` is for what the user names for this very run, and not through a file."""
        require_list(entries)
        entries = list(entries)
        self._protect(filter(None, map(as_path, entries)))
        loose: dict[tuple[str, int], Tool] = {}
        toolsets: dict[object, Toolset] = {}
        for entry in entries:  # the same one may be given twice
            key = as_path(entry) or (entry if isinstance(entry, str) else id(entry))
            found = toolsets.get(key) or self._resolve(entry, by_user)
            if isinstance(found, Toolset):
                toolsets[key] = found
            else:
                loose.setdefault((found.name, id(found.function)), found)
        return [*([Toolset("tools", loose.values())] if loose else ()), *toolsets.values()]

    @property
    def groups(self) -> Mapping[str, GroupSpec]:
        """Those of the settings, if they have been read."""
        return self._library.groups if "_library" in vars(self) else {}

    @cached_property
    def _library(self) -> Library:
        from ferrule.catalog.library import Library
        from ferrule.catalog.settings import load_settings

        library = Library(load_settings(self._workspace), self._limits)
        library.built_in.protect(self._code_paths)
        return library

    def _protect(self, paths: Iterable[Path]) -> None:
        """A tool file is loaded again when it changes, so the model must not change it unasked."""
        self._code_paths += paths
        if "_library" in vars(self):
            self._library.built_in.protect(self._code_paths)

    def _resolve(self, entry: ToolEntry, by_user: bool) -> Tool | Toolset:
        if not isinstance(entry, str | os.PathLike):
            return convert(entry)
        name = os.fspath(entry)
        refuse_database(name)
        if isinstance(entry, str) and not self._has_library and holders(name):
            # The calculator has no settings and touches no file.
            return SHIPPED[name].make(Surroundings()) if name == "calculate" else self._library.find_built_in(name)
        from ferrule.catalog import library
        from ferrule.sources.specs import McpSource, OpenApiSource

        if path := as_path(entry):
            if not path.exists():
                raise ConfigError(f"There is no file or folder {path}.")
            if Path(name).suffix.lower() in _DOCUMENT_SUFFIXES:
                return library.openapi(OpenApiSource(document=str(expand_user(name))))
            files = library.files(path, self._limits, lambda toolset: self._library.section(toolset))
            self._protect(files.importable())
            return files
        if name.startswith("openapi:") or (_is_url(name) and looks_like_document(name)):
            return library.openapi(OpenApiSource(document=name.removeprefix("openapi:")))
        if _is_url(name):
            return library.mcp(McpSource(url=name), is_named=by_user)
        return self._library.find_named(name) if by_user else self._library.find(name)


def require_list(entries: object) -> None:
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        raise ConfigError("tools must be a list, as in tools=[add].")


def refuse_database(name: str) -> None:
    """The name is not repeated, as a URL may hold a password."""
    is_url = re.match(r"(sqlite|postgres|postgresql|mysql|mariadb)(\+\w+)?://", name, re.IGNORECASE)
    if is_url or (name.lower().endswith((".db", ".sqlite", ".sqlite3")) and os.path.isfile(name)):  # noqa: PTH113 - never raises
        raise ConfigError(
            "That is a database. To let a model query it, set tools.sql.url in config.yaml to its URL, "
            "such as sqlite:///shop.db."
        )


def looks_like_document(url: str) -> bool:
    return bool(_DOCUMENT.search(url.partition("?")[0].split("/", 3)[-1]))


def _is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def as_path(entry: object) -> Path | None:
    """A bare name is never a folder, or a mistake in it would run whatever the workspace keeps under that name."""
    if isinstance(entry, str):
        has_slash = "/" in entry or os.sep in entry or entry in (".", "..")
        is_path = has_slash or entry.lower().endswith((".py", *_DOCUMENT_SUFFIXES))
        if not is_path or _is_url(entry) or entry.startswith("openapi:"):
            return None
    elif not isinstance(entry, os.PathLike):
        return None
    return Path(os.path.realpath(expand_user(os.fspath(entry))))
