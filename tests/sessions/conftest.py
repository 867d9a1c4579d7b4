import pytest

from ferrule.sessions import SqliteStore


@pytest.fixture(params=["sqlite"])
def open_store(tmp_path):
    """Each call opens the same store anew, as another process would."""
    opened = []

    def open_store():
        opened.append(SqliteStore(tmp_path / "sessions.db"))
        return opened[-1]

    yield open_store
    for store in opened:
        store.close()


@pytest.fixture
def store(open_store):
    return open_store()
