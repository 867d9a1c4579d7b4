from pathlib import Path

import pytest

from ferrule.errors import ConfigError
from ferrule.models.local import fallback_weights
from ferrule.models.local.engine import import_engine
from tests.support import unavailable


@pytest.fixture(scope="session")
def weights() -> Path:
    try:
        import_engine()
        return fallback_weights()
    except ConfigError as error:
        unavailable(str(error))
        raise
