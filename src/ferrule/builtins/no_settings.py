"""For the toolsets that have nothing to set."""

from ferrule.builtins import Surroundings
from ferrule.errors import ConfigError


def refuse_settings(toolset: str, surroundings: Surroundings) -> None:
    if keys := ", ".join(map(str, surroundings.settings)):
        raise ConfigError(f"tools.{toolset} takes no settings. Remove {keys}.")
