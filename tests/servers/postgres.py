"""A real PostgreSQL server, and a real PgBouncer to put in front of it."""

import os
import pwd
import secrets
import shutil
import signal
import stat
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.servers.processes import free_ports, program, running


class Postgres:
    def __init__(self, port):
        self.url = f"postgresql://census@127.0.0.1:{port}"

    def execute(self, statement):
        with psycopg.connect(f"{self.url}/postgres", autocommit=True, connect_timeout=10) as connection:
            connection.execute(statement)

    def is_ready(self):
        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True

    @contextmanager
    def database(self):
        """The URL of a new, empty database."""
        name = f"test_{secrets.token_hex(4)}"
        self.execute(f"CREATE DATABASE {name}")
        yield f"{self.url}/{name}"
        self.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@contextmanager
def running_postgres():
    programs = Path(program("initdb")).resolve().parent
    # Not under pytest's own folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="census-postgres-") as name:
        folder, [port] = Path(name), free_ports(1)
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            _skip_if_private(programs)
        initdb = [programs / "initdb", "--username=census", "--auth=trust", "--encoding=UTF8", "--no-locale"]
        done = subprocess.run([*initdb, "--no-sync", "data"], capture_output=True, check=False, **options)
        assert done.returncode == 0, done.stderr.decode()
        settings = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off"]
        command = [programs / "postgres", "-D", "data", f"--port={port}", *settings]
        server = Postgres(port)
        log = folder / "postgres.log"
        with running(command, log=log, ready=server.is_ready, stop_signal=signal.SIGQUIT, **options):
            yield server


@contextmanager
def running_pgbouncer(database_url, folder, *, mode):
    """Yield the URL of a database behind a PgBouncer that hands out two server connections in turn."""
    # conda-forge has no PgBouncer, and Debian puts it in a folder that only root has on PATH.
    pgbouncer = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if not pgbouncer:
        pytest.skip("pgbouncer is not installed: install it with your system's package manager")
    upstream, [port] = urlsplit(database_url), free_ports(1)
    settings = {
        "listen_addr": "127.0.0.1",
        "listen_port": port,
        "unix_socket_dir": "",
        "auth_type": "any",
        "pool_mode": mode,
        "default_pool_size": 2,
        "server_round_robin": 1,
    }
    if os.geteuid() == 0:  # PgBouncer refuses to run as root, too.
        settings["user"] = "nobody"
    lines = ["[databases]", f"* = host=127.0.0.1 port={upstream.port} user=census", "[pgbouncer]"]
    lines += [f"{name} = {value}" for name, value in settings.items()]
    (folder / "pgbouncer.ini").write_text("\n".join(lines))
    command, pooler = [pgbouncer, folder / "pgbouncer.ini"], Postgres(port)
    with running(command, log=folder / "pgbouncer.log", ready=pooler.is_ready):
        url = pooler.url + upstream.path
        if mode == "transaction":  # It opens a second server connection only while the first is busy.
            with psycopg.connect(url) as first, psycopg.connect(url) as second:
                first.execute("SELECT 1")
                second.execute("SELECT 1")
        yield url


def _skip_if_private(programs):
    """A copy elsewhere would not do: the programs know where they were installed."""
    for folder in (programs, *programs.parents):
        if not folder.stat().st_mode & stat.S_IXOTH:
            pytest.skip(f"PostgreSQL lies in the private folder {folder}: `make servers` installs it outside")
