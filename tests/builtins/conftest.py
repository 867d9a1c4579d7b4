import pytest

from tests.builtins.replay import replaying


@pytest.fixture
def site():
    with replaying() as site:
        yield site
