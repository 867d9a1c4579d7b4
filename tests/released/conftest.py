"""Put the fixtures where a test can go on with them.

They name the folder and the loopback ports of their recording. Only those are replaced, and the checksums of the notes
that held them are worked out again. Every other byte is as the release wrote it.
"""

import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from zlib import crc32

import pytest

from tests.released.support import HERE, RECORDED_IN


@pytest.fixture
def home():
    path = Path(os.environ["FERRULE_HOME"])
    path.mkdir()
    return path


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "shop", tmp_path / "shop"))
    return Path.cwd()


@pytest.fixture
def moved(shop, server):
    def moved(body, temporal=None):
        text = body.decode().replace(RECORDED_IN, str(shop.parent))
        text = re.sub(r"http://127\.0\.0\.1:\d+", server.root, text)
        return (re.sub(r'"127\.0\.0\.1:\d+"', f'"{temporal}"', text) if temporal else text).encode()

    return moved


@pytest.fixture
def sqlite_store(home, moved):
    with closing(sqlite3.connect(home / "sessions.db")) as connection, connection:
        connection.executescript((HERE / "sessions-1.sqlite.sql").read_text(encoding="utf-8"))
        for (body,) in connection.execute("SELECT DISTINCT body FROM notes").fetchall():
            if (new := moved(body)) != body:
                connection.execute("UPDATE notes SET body = ?, checksum = ? WHERE body = ?", [new, crc32(new), body])
    return home / "sessions.db"


@pytest.fixture
def load_postgres(home, moved, postgres_process, postgres_url, monkeypatch):
    import psycopg

    def load_postgres(temporal=None):
        dump = HERE / "sessions-and-jobs-1.postgres.sql"
        command = [postgres_process.programs / "psql", "-Xq", "-vON_ERROR_STOP=1", "-f", dump, postgres_url]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with psycopg.connect(postgres_url) as connection:
            for (body,) in connection.execute("SELECT DISTINCT body FROM ferrule_notes").fetchall():
                if (new := moved(body, temporal)) != body:
                    update = "UPDATE ferrule_notes SET body = %s, checksum = %s WHERE body = %s"
                    connection.execute(update, [new, crc32(new), body])
            for id, order in connection.execute("SELECT id, request FROM ferrule_jobs").fetchall():
                connection.execute("UPDATE ferrule_jobs SET request = %s WHERE id = %s", [moved(order, temporal), id])
        monkeypatch.setenv("FERRULE_STORE", postgres_url)
        return postgres_url

    return load_postgres


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.real_program)])
def store(request):
    """Its path or URL. The commands find it too."""
    if request.param == "sqlite":
        return request.getfixturevalue("sqlite_store")
    return request.getfixturevalue("load_postgres")()
