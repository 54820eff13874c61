"""A private PostgreSQL, in a temporary folder and on a socket in that folder only."""

import ctypes
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

PASSWORD = "open-sesame"
PR_SET_PDEATHSIG = 1


def _binaries():
    """Debian keeps them off the path, in a folder for each version."""
    debians = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(debians, key=lambda path: float(path.parts[-3]), default=None)
    found = newest or shutil.which("initdb")
    assert found, "these tests need PostgreSQL's server: apt-get install postgresql"
    return Path(found).resolve().parent


class Server:
    def __init__(self):
        self._binaries, self._process = _binaries(), None
        self.folder = Path(tempfile.mkdtemp(prefix="stoker-pg-"))
        self._network, self._port = ["-h", ""], 5432
        self._as = {"cwd": self.folder}
        if os.geteuid() == 0:  # It refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def set_up(self):
        options = ["--username=boss", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        command = [self._binaries / "initdb", *options, "data"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._as)
        rules = "local all boss trust\nlocal all all scram-sha-256\n"
        rules += "hostssl all all 127.0.0.1/32 scram-sha-256\n"
        (self.folder / "data" / "pg_hba.conf").write_text(rules)
        self.start()
        self.ask(f"CREATE ROLE stoker LOGIN PASSWORD '{PASSWORD}'")

    def start(self):
        if self._process:
            return
        # So that it stops even if the tests are killed.
        prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else lambda *_: None
        command = [
            self._binaries / "postgres",
            "-D",
            "data",
            "-F",
            "-k",
            self.folder,
            *self._network,
        ]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                command,
                stderr=log,
                preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, int(signal.SIGQUIT)),
                **self._as,
            )
        for _ in range(1200):
            assert self._process.poll() is None, (self.folder / "log").read_text()
            try:
                self.ask("SELECT 1")
                return
            except psycopg.OperationalError:
                time.sleep(0.05)
        raise AssertionError("PostgreSQL never answered")

    def stop(self):
        """As in a crash, which no client can hold up. The next start recovers from the log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def ask(self, statement, database="postgres"):
        terms = {"host": str(self.folder), "user": "boss", "dbname": database, "port": self._port}
        with psycopg.connect(**terms, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def new_database(self, owner="stoker"):
        """Its URL. The role `stoker` has no privilege but what it owns."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.ask(f"CREATE DATABASE {name} OWNER {owner}")
        return f"postgresql://stoker:{PASSWORD}@/{name}?host={self.folder}"

    @contextmanager
    def over_tls(self, certificate, key, port):
        """Also listen on loopback, with TLS only. It gives the URL of a new database there."""
        for file, name in ((certificate, "server.crt"), (key, "server.key")):
            copy = Path(shutil.copy(file, self.folder / "data" / name))
            os.chown(copy, self.folder.stat().st_uid, -1)
        name, before = database_of(self.new_database()), (self._network, self._port)
        self._restart(["-l", "-h", "127.0.0.1", "-p", str(port)], port)
        try:
            checks = f"sslmode=verify-full&sslrootcert={certificate}"
            yield f"postgresql://stoker:{PASSWORD}@localhost:{port}/{name}?{checks}"
        finally:
            self._restart(*before)

    def _restart(self, network, port):
        self.stop()
        self._network, self._port = network, port
        self.start()


def database_of(url):
    return url.partition("@/")[2].partition("?")[0]
