"""Runs on Temporal workers. It needs the extra `cluster`, and nothing else imports it unasked."""

from importlib.util import find_spec

from ferrule.errors import ConfigError
from ferrule.support.packages import how_to_install

if not (find_spec("temporalio") and find_spec("psycopg")):
    raise ConfigError(f"A cluster needs an extra package. {how_to_install('ferrule[cluster]')}")

from ferrule.cluster.client import Cluster

__all__ = ["Cluster"]
