"""The built-in toolsets as the settings shape them. Each is made once, when it is first needed."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.builtins import SHIPPED, Surroundings
from ferrule.errors import ConfigError
from ferrule.support.packages import install_remedy
from ferrule.support.yaml_file import fold
from ferrule.tools import Toolset
from ferrule.tools.toolset import BUILT_IN, Unavailable, placeholder

if TYPE_CHECKING:
    from ferrule.catalog.settings import Settings


def holders(name: str) -> list[str]:
    """The built-in toolsets that have this name, or a tool or an alias of this name."""
    return [group for group, shipped in SHIPPED.items() if name == group or name in shipped.names]


class BuiltIns:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._code_paths = list(settings.code_paths)
        self._made: dict[str, Toolset] = {}

    def protect(self, paths: Iterable[Path]) -> None:
        """Count more files as code, also for the toolsets that are made already."""
        self._code_paths += [path for path in paths if path not in self._code_paths]

    def by_default(self) -> list[str]:
        return [group for group, shipped in SHIPPED.items() if shipped.by_default or self._sections(group)]

    def toolsets(self, groups: Iterable[str] = SHIPPED) -> list[Toolset]:
        return [self._made.get(group) or self._made.setdefault(group, self._make(group)) for group in groups]

    def _sections(self, group: str) -> list[str]:
        return [name for name in self._settings.tools if fold(name) == fold(group)]

    def _make(self, group: str) -> Toolset:
        settings, shipped, sections = self._settings, SHIPPED[group], self._sections(group)
        settings.export_env()
        try:
            return shipped.make(Surroundings(settings.section(group), self._code_paths, settings.skill_folders))
        except ConfigError as error:
            reason = str(error)
        except ModuleNotFoundError as error:
            reason = f"{error}. {install_remedy(error) or 'Install ferrule again.'}"
        # One that nobody has set up is not broken.
        return placeholder(Unavailable(group, reason, BUILT_IN, expected=not (sections or shipped.by_default)))
