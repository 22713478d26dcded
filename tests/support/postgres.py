"""A PostgreSQL server of the tests' own, on a loopback port, that they can stop and restart."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

_USER = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def find_programs():
    """Debian keeps them out of the PATH, where it puts `pg_ctlcluster` in their place."""
    debians = Path("/usr/lib/postgresql").glob("*/bin/initdb") if shutil.which("pg_ctlcluster") else []
    found = [*sorted(debians, reverse=True), shutil.which("initdb")]
    return found[0] and Path(found[0]).resolve().parent


class Postgres:
    def __init__(self, *, fsync=True):
        """Without `fsync` it still survives a crash of its own, since the machine stays up."""
        self._fsync = fsync
        self._programs, self._numbers = find_programs(), itertools.count()
        self._folder = tempfile.mkdtemp(prefix="margin-postgres-")
        if _USER:
            shutil.chown(self._folder, _USER)
        self._port = _free_port()
        self._server = f"postgresql://margin:hunter2@127.0.0.1:{self._port}"

    def __enter__(self):
        self._run(
            "initdb", "--username=margin", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"
        )
        self.start()
        return self

    def __exit__(self, *error):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        options += f" -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "--wait", "--log", f"{self._folder}/log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        return f"{self._server}/{self._create('DATABASE')}"

    def new_store(self):
        """A schema of its own, which is much quicker to make than a database."""
        return f"{self._server}/postgres?options=-csearch_path%3D{self._create('SCHEMA')}"

    def read(self, path):
        return Path(self._folder, "data", path).read_bytes()

    def _create(self, what):
        name = f"test{next(self._numbers)}"
        with psycopg.connect(f"{self._server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE {what} {name}")
        return name

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", f"{self._folder}/data", *arguments]
        subprocess.run(command, check=True, user=_USER, cwd=self._folder, stdout=subprocess.DEVNULL)


@contextmanager
def pgbouncer(address):
    """The same database, through one server connection that all clients share transaction by transaction."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed")
    theirs, port = urlsplit(address).port, _free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        (settings := Path(folder, "pgbouncer.ini")).write_text(
            f"[databases]\n* = host=127.0.0.1 port={theirs} user=margin\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        with subprocess.Popen([program, settings], user=_USER, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert any("process up" in line for line in process.stderr)
                yield address.replace(f":{theirs}/", f":{port}/")
            finally:
                process.kill()
