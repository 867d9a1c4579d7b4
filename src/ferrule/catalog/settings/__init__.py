"""The user's settings: the environment, over a trusted project, over the home, over other systems' files."""

from ferrule.catalog.settings.loading import load_settings as load_settings
from ferrule.catalog.settings.result import Settings as Settings
