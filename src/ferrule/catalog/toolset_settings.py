"""Make a user's toolset from its section of `tools` in the settings. The keys are its constructor's parameters."""

from __future__ import annotations

import inspect

from ferrule.errors import ConfigError
from ferrule.tools import Toolset
from ferrule.tools.toolset import Sections


def make_toolset(cls: type[Toolset], sections: Sections, fallback: str) -> Toolset:
    """The section has the toolset's name, or else `fallback`. A class that takes no settings reads none."""
    if cls.__init__ is Toolset.__init__:
        return cls()
    signature = inspect.signature(cls).parameters.values()
    parameters = [one for one in signature if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    if not parameters:
        return cls()
    from ferrule.builtins.options import read_arguments

    name = cls.name if sections(cls.name) or not sections(fallback) else fallback
    arguments = read_arguments(cls.__init__, parameters, name, sections(name))
    if missing := [one.name for one in parameters if one.default is one.empty and one.name not in arguments]:
        raise ConfigError(f"It needs {', '.join(f'tools.{name}.{key}' for key in missing)}. Set that in config.yaml.")
    return cls(**arguments)
