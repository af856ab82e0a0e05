"""A PostgreSQL server of our own, for tests and the soak."""

import os
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import psycopg


class Postgres:
    """`binaries` is the folder of initdb and pg_ctl."""

    def __init__(self, binaries):
        self.binaries, self.numbers = Path(binaries), count()
        self.user = "postgres" if os.geteuid() == 0 else None  # It will not run as root.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]

    def _run(self, program, *arguments):
        command = [self.binaries / program, "--pgdata", self.folder, *arguments]
        subprocess.run(command, user=self.user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        self.folder = tempfile.mkdtemp(prefix="skewfit-postgres-")
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "--username=skewfit", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def start(self):
        self._run(
            "pg_ctl", "start", "--log", f"{self.folder}/log", "-o", f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        )

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self):
        server, name = f"postgresql://skewfit@127.0.0.1:{self.port}", f"skewfit_{next(self.numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"
