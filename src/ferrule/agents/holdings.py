"""The models and toolsets that an agent has opened by name. Its copies and its runs share them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ferrule.catalog.models import load_model
from ferrule.catalog.tools import Resolver, ToolEntry, as_path
from ferrule.errors import ConfigError
from ferrule.limits import Limits
from ferrule.models import Model
from ferrule.tools import Toolset

ModelEntry = Model | str | Sequence[Model | str]


class Holdings:
    def __init__(self, workspace: Path | None, limits: Limits) -> None:
        self.resolver = Resolver(workspace, limits)
        self.models: dict[object, Model] = {}
        """By the names that they were asked for. The default one is under ""."""
        self._toolsets: dict[object, list[Toolset]] = {}

    def model(self, given: ModelEntry) -> Model:
        if isinstance(given, Model):
            return given
        if not isinstance(given, str | list | tuple):
            raise ConfigError(f"model must be a name such as 'ollama:qwen3', or a Model, not {type(given).__name__}.")
        if not all(isinstance(one, str) for one in given):
            return load_model([self.model(one) for one in given])
        key = given if isinstance(given, str) else tuple(given)
        return self.models.get(key) or self.models.setdefault(key, load_model(given))

    def toolsets(self, entries: Iterable[ToolEntry]) -> list[Toolset]:
        return self.resolver.toolsets([found for entry in entries for found in self._opened(entry)])

    def all_toolsets(self) -> list[Toolset]:
        return [toolset for toolsets in self._toolsets.values() for toolset in toolsets]

    def _opened(self, entry: ToolEntry) -> Sequence[ToolEntry]:
        if not isinstance(entry, str | os.PathLike):
            return [entry]
        if (key := as_path(entry) or entry) not in self._toolsets:
            self._toolsets.setdefault(key, self.resolver.toolsets([entry]))
        return self._toolsets[key]
