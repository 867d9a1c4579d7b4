import os
from functools import partial
from pathlib import Path

import pytest

from ferrule.cluster import Cluster
from tests.cluster import plugins
from tests.cluster.support import Temporal, Workers
from tests.helpers import save


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    server = Temporal(tmp_path_factory.mktemp("temporal")).start()
    yield server
    server.stop()


@pytest.fixture
def workers(temporal, postgres_url, tmp_path, monkeypatch):
    """The environment names a fresh store and a fresh task queue, for workers and clients alike."""
    monkeypatch.setenv("FERRULE_STORE", postgres_url)
    monkeypatch.setenv("FERRULE_TEMPORAL_ADDRESS", temporal.address)
    monkeypatch.setenv("FERRULE_TEMPORAL_TASK_QUEUE", f"test-{os.urandom(4).hex()}")
    workers = Workers(temporal.address, tmp_path)
    yield workers
    workers.stop()
    for one in workers.all:
        print(one.log.read_text())


@pytest.fixture
def start(workers, tmp_path, monkeypatch):
    """Starts workers that have the model and the tools of `plugins`."""
    monkeypatch.chdir(tmp_path)
    save(Path(os.environ["FERRULE_HOME"], "models", "obedient.py"), plugins.MODEL)
    save(tmp_path / "work.py", plugins.TOOLS)
    return partial(workers.start, "-m", "obedient", "-t", "work.py")


@pytest.fixture
async def cluster(workers):
    async with Cluster() as cluster:
        yield cluster
