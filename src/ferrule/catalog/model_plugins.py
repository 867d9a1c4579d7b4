"""Models that users dropped into a folder or installed: ferrule's own `Model`s, and Jarvis's platforms."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ferrule.catalog.installed import load_entry_points
from ferrule.catalog.plugin_files import load_each, python_files
from ferrule.catalog.settings import Settings
from ferrule.compat.imports import import_plugin
from ferrule.compat.jarvis.platform import PlatformModel, platforms_in
from ferrule.errors import ConfigError, FerruleError
from ferrule.limits import Limits
from ferrule.models import Model
from ferrule.support.redaction import describe
from ferrule.tools.toolset import Unavailable


class ModelPlugin(NamedTuple):
    name: str
    source: str
    make: Callable[..., Any]
    """Takes what follows the colon in `-m NAME:MODEL`, if anything does."""

    def build(self, model: str) -> Model:
        try:
            with chdir("."):  # and back, if it moves
                built = self.make(model) if model else self.make()
        except FerruleError:
            raise
        except (Exception, SystemExit) as error:  # the user's code
            raise ConfigError(f"The model {self.name} from {self.source} failed with {describe(error)}") from error
        if not isinstance(built, Model):
            raise ConfigError(f"{self.name} from {self.source} gave no ferrule.Model. Subclass that.")
        if built.name in (Model.name, self.name):
            built.name = f"{self.name}:{model}" if model else self.name
        return built


def model_plugins(settings: Settings) -> list[ModelPlugin | Unavailable]:
    """Those that take precedence come first. None is built yet. Blocks while the files load."""
    settings.export_env()
    timeout = settings.limits.get("load_timeout", Limits().load_timeout)
    paths = [path for folder in reversed(settings.model_folders) for path in python_files(folder.resolve())]
    found: list[ModelPlugin | Unavailable] = []
    for path, result in zip(paths, load_each(paths, _load, timeout), strict=True):
        found += [Unavailable(path.stem, str(result), str(path))] if isinstance(result, ConfigError) else result
    return list(_with_clashes([*found, *load_entry_points("ferrule.models", ModelPlugin)]))


def _with_clashes(plugins: list[ModelPlugin | Unavailable]) -> Iterator[ModelPlugin | Unavailable]:
    winners: dict[str, ModelPlugin] = {}
    for one in plugins:
        if isinstance(one, ModelPlugin) and (first := winners.setdefault(one.name.lower(), one)) is not one:
            reason = f"{first.source} has a model of the same name, which comes first. Rename the one in {one.source}."
            yield Unavailable(one.name, reason, one.source)
        else:
            yield one


def _load(path: Path) -> list[ModelPlugin | Unavailable]:
    module, source = import_plugin(path), str(path)
    found: list[ModelPlugin | Unavailable] = [
        one if isinstance(one, Unavailable) else ModelPlugin(one[0], source, partial(PlatformModel, one[1]))
        for one in platforms_in(module, path)
    ]
    for name, value in vars(module).items():
        is_model = inspect.isclass(value) and issubclass(value, Model)
        if is_model and value.__module__ == module.__name__ and name[0] != "_":
            known_as = value.name if isinstance(value.name, str) and value.name != Model.name else path.stem
            if not inspect.isabstract(value):
                found.append(ModelPlugin(known_as, source, value))
            elif not value.__subclasses__():
                found.append(Unavailable(known_as, f"{path}: {name} lacks the method stream. Add it.", source))
    reason = f"{path} defines no model. Subclass ferrule.Model, or Jarvis's BasePlatform."
    return found or [Unavailable(path.stem, reason, source, expected=True)]
