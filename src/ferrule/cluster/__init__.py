"""Runs on Temporal workers. It needs the extra `cluster`, and nothing else imports it unasked."""

from importlib.util import find_spec

from ferrule.errors import ConfigError
from ferrule.packages import install_remedy

if not (find_spec("temporalio") and find_spec("psycopg")):
    raise ConfigError(f"A cluster needs an extra. {install_remedy(ModuleNotFoundError(name='ferrule[cluster]'))}")

from ferrule.cluster.client import Cluster

__all__ = ["Cluster"]
