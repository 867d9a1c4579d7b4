"""A real PostgreSQL server on a loopback port, which a test can stop and start again."""

import os
import signal
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from tests.builtins.servers import program, serving
from tests.helpers import free_port


class Postgres:
    def __init__(self, folder):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        self.programs = Path(program("initdb", *debian)).resolve().parent
        self.port, self._folder, self._running = free_port(), folder, ExitStack()
        self._account = {"user": "nobody"} if os.geteuid() == 0 else {}
        create = [self.programs / "initdb", "-D", "data", "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, cwd=folder, **self._account)
        (folder / "data/pg_hba.conf").write_text("host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 md5\n")

    def start(self):
        command = [self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", "", "-F"]
        server = serving(command, self._folder, lambda: self.connect().close(), signal.SIGQUIT, **self._account)
        self._running.enter_context(server)

    def stop(self):
        """As a crash would: with no checkpoint."""
        self._running.close()

    def url(self, database):
        return f"postgresql://admin@127.0.0.1:{self.port}/{database}"

    def connect(self):
        return psycopg.connect(self.url("postgres"), autocommit=True)

    @contextmanager
    def database(self):
        name = f"test_{uuid.uuid4().hex}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        yield self.url(name)
        with self.connect() as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def running_postgres():
    """pytest's own folders are closed to the user that PostgreSQL runs as."""
    with tempfile.TemporaryDirectory(prefix="ferrule-postgres-") as folder:
        Path(folder).chmod(0o777)
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()
