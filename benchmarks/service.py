"""A real service in its own processes, for benchmarks and tests."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil


class Service:
    """`settings` are SKEWFIT_ variables, in lower case and without the prefix."""

    def __init__(self, folder, *arguments, command="serve", **settings):
        self.folder, self.command = Path(folder), [sys.executable, "-m", "app", command, *map(str, arguments)]
        self.log = self.folder / f"{command}-{time.monotonic_ns()}.log"
        self.settings = {"database_url": f"sqlite:///{self.folder}/skewfit.db"} | settings
        self.serves, self.port, self.process = command == "serve", 0, None

    @property
    def environment(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SKEWFIT_")}
        own = {f"SKEWFIT_{name.upper()}": str(value) for name, value in self.settings.items()}
        return inherited | own | {"PYTHONPATH": str(Path(__file__).parents[1])}

    def launch(self):
        """A restart keeps the port."""
        with self.log.open("a") as log:
            command = self.command + ["--port", str(self.port)] * self.serves
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, text=True, env=self.environment, start_new_session=True
            )
        return self

    def ready(self):
        line = self.process.stdout.readline()
        self.process.stdout.close()
        if not line:
            raise RuntimeError(f"The service did not start:\n{self.log.read_text()}")
        if self.serves:
            self.port = int(re.search(r":(\d+)", line)[1])
            self.url = f"http://127.0.0.1:{self.port}"
            self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
            self.http.get("/ready").raise_for_status()
        return self

    def start(self):
        return self.launch().ready()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def children(self):
        """Those that compute: the fork server's own."""
        return [each for each in self.descendants() if each.ppid() != self.process.pid]

    def kill(self):
        """The whole service at once, as a power cut would."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()

    def run(self, path, body=None, **query):
        """Submit a job, and wait for it to succeed."""
        return self.finish(self.post(path, body, wait=60, **query))

    def post(self, path, body=None, **query):
        return _checked(self.http.post(path, json=body, params=query))

    def get(self, path, **query):
        return _checked(self.http.get(path, params=query or None))

    def finish(self, job):
        while job["status"] in ("queued", "running"):
            job = self.get(f"/v1/jobs/{job['id']}", wait=60)
        assert job["status"] == "succeeded", job["error"]
        return job

    def upload(self, content, **query):
        return _checked(self.http.post("/v1/datasets", content=content, params=query))


def _checked(response):
    assert response.is_success, response.text
    return response.json()
