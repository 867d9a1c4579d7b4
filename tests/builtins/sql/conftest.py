"""Real databases, each started at most once by a test process, from a temporary folder on a loopback port."""

import os
import signal
import sqlite3
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psycopg
import pymysql
import pytest

from ferrule.builtins import Surroundings
from ferrule.builtins.sql import Sql
from tests.builtins.servers import program, serving
from tests.helpers import free_port

SHOP = [
    "CREATE TABLE customers (id INTEGER PRIMARY KEY, name VARCHAR(40) NOT NULL)",
    "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, total DECIMAL(8, 2),"
    " FOREIGN KEY (customer) REFERENCES customers (id))",
    "INSERT INTO customers VALUES (1, 'Ada'), (2, '李雷'), (3, 'a,\"b\"')",
    "INSERT INTO orders VALUES (1, 1, 9.25), (2, 1, 20.75), (3, 2, NULL)",
]


@dataclass
class Database:
    dialect: str
    url: str
    """Of an account that may do anything."""
    connect: object
    folder: Path
    """Empty, and the server may write to it."""
    reader_url: str = ""

    def admin(self, *statements):
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []

    def toolset(self, **settings):
        return Sql(Surroundings({"url": self.url} | settings))


@contextmanager
def open_folder():
    """pytest's own folders are closed to the user that PostgreSQL runs as."""
    with tempfile.TemporaryDirectory(prefix="ferrule-sql-") as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


@pytest.fixture(scope="session")
def postgres_server():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    programs = Path(program("initdb", *debian)).resolve().parent
    account = {"user": "nobody"} if os.geteuid() == 0 else {}
    with open_folder() as folder:
        data, port = folder / "data", free_port()
        create = [programs / "initdb", "-D", data, "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, cwd=folder, **account)
        (data / "pg_hba.conf").write_text("host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 md5\n")
        command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        connect = partial(psycopg.connect, host="127.0.0.1", port=port, user="admin", autocommit=True)
        with serving(command, folder, lambda: connect(dbname="postgres").close(), signal.SIGQUIT, **account):
            with connect(dbname="postgres") as connection:
                connection.execute("CREATE ROLE reader LOGIN PASSWORD 'p@ss/w#rd-é'")
            yield port, connect


@pytest.fixture(scope="session")
def mysql_server():
    server = program("mariadbd", "/usr/sbin")
    with open_folder() as folder:
        port = free_port()
        options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        options += [f"--tmpdir={folder}", *(["--user=root"] if os.geteuid() == 0 else [])]
        create = [program("mariadb-install-db"), *options, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(create, check=True, capture_output=True)
        command = [server, *options, f"--port={port}", f"--socket={folder}/socket", "--bind-address=127.0.0.1"]
        command += ["--skip-name-resolve", "--character-set-server=utf8mb4"]
        connect = partial(pymysql.connect, host="127.0.0.1", port=port, user="root", autocommit=True)
        with serving(command, folder, lambda: connect().close(), signal.SIGKILL):
            with connect() as connection:
                connection.query("CREATE USER reader IDENTIFIED BY 'p@ss/w#rd-é'")
            yield port, connect


@pytest.fixture
def sqlite(tmp_path):
    (tmp_path / "out").mkdir()
    connect = partial(sqlite3.connect, tmp_path / "shop.db", isolation_level=None)
    database = Database("sqlite", f"sqlite:///{tmp_path}/shop.db", connect, tmp_path / "out")
    database.admin("PRAGMA synchronous = OFF", *SHOP)
    return database


@pytest.fixture
def postgres(postgres_server):
    (port, connect), name = postgres_server, f"shop_{uuid.uuid4().hex}"
    place = f"127.0.0.1:{port}/postgres?options=-csearch_path%3D{name}"
    connect = partial(connect, dbname="postgres", options=f"-csearch_path={name}")
    with open_folder() as folder:
        database = Database("postgres", f"postgresql+psycopg2://admin@{place}", connect, folder)
        database.reader_url = f"postgresql://reader:p@ss/w#rd-é@{place}"
        grants = f"GRANT USAGE ON SCHEMA {name} TO reader", f"GRANT SELECT ON ALL TABLES IN SCHEMA {name} TO reader"
        database.admin(f"CREATE SCHEMA {name}", *SHOP, *grants)
        yield database
        database.admin(f"DROP SCHEMA {name} CASCADE")


@pytest.fixture
def mysql(mysql_server):
    (port, connect), name = mysql_server, f"shop_{uuid.uuid4().hex}"
    place = f"127.0.0.1:{port}/{name}?charset=utf8"
    with connect() as connection:
        connection.query(f"CREATE DATABASE {name}")
    with open_folder() as folder:
        database = Database("mysql", f"mysql+pymysql://root@{place}", partial(connect, database=name), folder)
        database.reader_url = f"mariadb://reader:p%40ss%2Fw%23rd-%C3%A9@{place}"
        database.admin(*SHOP, f"GRANT SELECT ON {name}.* TO reader")
        yield database


def _real(name):
    return pytest.param(name, marks=pytest.mark.real_program)


@pytest.fixture(params=["sqlite", _real("postgres"), _real("mysql")])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[_real("postgres"), _real("mysql")])
def served(request):
    return request.getfixturevalue(request.param)
