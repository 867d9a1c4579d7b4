import pytest

from ferrule import sessions


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.real_program)])
def place(request, tmp_path):
    return tmp_path / "sessions.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def open_store(place):
    """Each call opens the same store anew, as another process would."""
    opened = []

    def open_store():
        opened.append(sessions.open_store(place))
        return opened[-1]

    yield open_store
    for store in opened:
        store.close()


@pytest.fixture
def store(open_store):
    return open_store()
