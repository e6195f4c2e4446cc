"""A real Postgres, Redis and Temporal dev server, on loopback and in folders of their own."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from glob import glob
from itertools import count
from pathlib import Path

from tests.helpers import program

PASSWORD = "hunter2-quokka"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for_port(port, process):
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert process.poll() is None, f"{process.args[0]} did not start"
        time.sleep(0.05)


class Server:
    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp()), free_port()
        self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass


class Postgres(Server):
    def prepare(self):
        self._bin = Path(program(*sorted(glob("/usr/lib/postgresql/*/bin/initdb"))[-1:], "initdb")).parent
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._names = count()
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run(
            "initdb", "-U", "remit", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-sync"
        )

    def _run(self, name, *arguments):
        command = [self._bin / name, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k {self.folder}", "start")

    def stop(self):
        """As in a crash, with no checkpoint."""
        self._run("pg_ctl", "-m", "immediate", "stop")

    def url(self, database):
        return f"postgresql://remit:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def fresh_store(self):
        import psycopg

        name = f"test{next(self._names)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Redis(Server):
    def prepare(self):
        self._program = program("redis-server")

    def start(self):
        command = [self._program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_for_port(self.port, self._process)

    def stop(self):
        self._process.kill()
        self._process.wait()


class Temporal(Server):
    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def prepare(self):
        self._program = program("temporal")

    def start(self):
        temporal = self._program
        options = [
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--db-filename",
            "temporal.db",
        ]
        options += ["--sqlite-pragma", "journal_mode=WAL", "--log-level", "never"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(
            [temporal, "server", "start-dev", *options], cwd=self.folder, **quiet
        )
        while subprocess.run([temporal, "workflow", "count", "--address", self.address], **quiet).returncode:
            assert self._process.poll() is None, "Temporal did not start"
            time.sleep(0.2)

    def stop(self):
        self._process.kill()
        self._process.wait()
