"""A real PostgreSQL server of the test's own, with passwords, on a free port."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import duckdb

from support.eunomia import comments, typed_tables
from support.research import is_public, skip_loudly
from support.workbench import NOBODY

SUPERUSER = "postgres"
SETTINGS = {
    "unix_socket_directories": "",
    "fsync": "off",
    "synchronous_commit": "off",
    "full_page_writes": "off",
    "autovacuum": "off",
    "shared_buffers": "64MB",
    "dynamic_shared_memory_type": "mmap",
    "timezone": "UTC",
    "log_statement": "all",
}
# For whatever the superuser makes from then on.
GRANTS = """
ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO researcher;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO researcher;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO researcher;
"""


def programs():
    """The folder with the server and its client: Debian's newest, or else the one on the PATH."""
    debian = Path("/usr/lib/postgresql").glob("*/bin")
    folders = sorted(debian, key=lambda folder: -float(folder.parent.name))
    if initdb := shutil.which("initdb"):
        folders.append(Path(initdb).resolve().parent)
    for folder in folders:
        whole = all((folder / name).exists() for name in ("initdb", "postgres", "psql"))
        if whole and (os.geteuid() != 0 or is_public(folder)):
            return folder
    skip_loudly("there is no PostgreSQL: run tests/install-programs")


class Postgres:
    """Starts with an empty database `omop`. The role `researcher` can read and write every table.

    `hosts` are the addresses to listen on, with commas. `tls` is the files of a certificate and
    its key.
    """

    def __init__(self, hosts="127.0.0.1", tls=None):
        self.password, self.superuser_password = secrets.token_hex(12), secrets.token_hex(12)
        self.port = None
        self._hosts, self._tls = hosts, tls
        self._host = hosts.split(",")[0].strip()
        self._programs = programs()
        self._server = None

    def __enter__(self):
        # The server refuses to run as root.
        is_root = os.geteuid() == 0
        self._account = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if is_root else {}
        reachable = not is_root or is_public(Path(tempfile.gettempdir()).resolve())
        parent = None if reachable else "/tmp"
        self._folder = Path(tempfile.mkdtemp(prefix="heartwood-postgres-", dir=parent))
        try:
            self._hand_over(self._folder)
            self._initialise()
            self._start()
            self.sql(f"CREATE ROLE researcher LOGIN PASSWORD '{self.password}'", "postgres")
            self.create_database("omop")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._server:
            # The server's own way to stop at once, with its children.
            self._server.send_signal(signal.SIGQUIT)
            self._server.wait()
        shutil.rmtree(self._folder)

    def url(self, database="omop", schema="cdm", user="researcher", host="127.0.0.1"):
        return f"postgresql://{user}@{host}:{self.port}/{database}?schema={schema}"

    def sql(self, text, database="omop"):
        """Runs it as the superuser, unlogged, and gives a line for each row, with `|` between."""
        environment = self.psql_environment | {"PGPASSWORD": self.superuser_password}
        environment["PGOPTIONS"] += " -c log_statement=none"
        command = [*self.psql_command(database, SUPERUSER), "--no-align", "--tuples-only"]
        done = subprocess.run(
            command, input=text, env=environment, capture_output=True, encoding="utf-8", check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.removesuffix("\n")

    def psql_command(self, database="omop", user="researcher"):
        where = ["--host", self._host, "--port", str(self.port), "--dbname", database]
        how = ["--no-psqlrc", "--no-password", "--quiet", "--set", "ON_ERROR_STOP=1"]
        return [str(self._programs / "psql"), *where, "--username", user, *how]

    @property
    def psql_environment(self):
        """The whole environment for `psql_command`."""
        return {
            "PGPASSWORD": self.password,
            "PGOPTIONS": "-c search_path=cdm,public",
            "PGCLIENTENCODING": "UTF8",
            "PGGSSENCMODE": "disable",
            "HOME": str(self._folder),
        }

    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def create_database(self, name):
        if name not in self.sql("SELECT datname FROM pg_database", "postgres").splitlines():
            self.sql(f'CREATE DATABASE "{name}"', "postgres")
            self.sql(GRANTS, name)

    def load_eunomia(self):
        script = ["BEGIN;", "CREATE SCHEMA IF NOT EXISTS cdm;"]
        with duckdb.connect() as source, tempfile.TemporaryDirectory() as folder:
            for table, types, rows in typed_tables(source, {"numeric": "double"}):
                file = Path(folder, f"{table}.csv")
                source.execute(f"COPY ({rows}) TO '{file}' (HEADER false)")
                columns = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
                script.append(f"CREATE TABLE cdm.{table} ({columns});")
                script.append(f"\\copy cdm.{table} FROM '{file}' (FORMAT csv, FREEZE)")
            self.sql("\n".join([*script, comments("cdm"), "COMMIT;", "ANALYZE;"]))

    def _hand_over(self, path):
        if self._account:
            os.chown(path, NOBODY, NOBODY)

    def _private_file(self, name, content):
        file = self._folder / name
        file.write_bytes(content)
        file.chmod(0o600)
        self._hand_over(file)
        return file

    def _spawn(self, program, *arguments):
        with (self._folder / "log").open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            command = [self._programs / program, "-D", self._folder / "data", *arguments]
            return subprocess.Popen(command, cwd=self._folder, env={}, **streams, **self._account)

    def _initialise(self):
        password = self._private_file("password", self.superuser_password.encode())
        login = ["--username", SUPERUSER, "--pwfile", password, "--auth", "scram-sha-256"]
        initdb = self._spawn("initdb", *login, "--encoding", "UTF8", "--no-locale", "--no-sync")
        assert initdb.wait() == 0, self.log()
        (self._folder / "data/pg_hba.conf").write_text("host all all all scram-sha-256\n")

    def _start(self):
        settings = SETTINGS | {"listen_addresses": self._hosts}
        if self._tls:
            settings["ssl"] = "on"
            for name, file in zip(("ssl_cert_file", "ssl_key_file"), self._tls, strict=True):
                settings[name] = self._private_file(name, Path(file).read_bytes())
        options = [f"--{name}={value}" for name, value in settings.items()]
        # Another process can take the port between our look and the server's start.
        for _ in range(3):
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.port = probe.getsockname()[1]
            self._server = self._spawn("postgres", f"--port={self.port}", *options)
            deadline = time.monotonic() + 60
            while self._server.poll() is None:
                if "ready to accept connections" in self.log():
                    return
                assert time.monotonic() < deadline, self.log()
                time.sleep(0.02)
        raise AssertionError(self.log())
