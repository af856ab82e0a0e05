"""The commands' way to a service: the one at a URL, or one of their own inside the process."""

import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import httpx
import typer
from rich.console import Console
from rich.progress import Progress

from app.cli.flags import in_flags
from app.cli.setup import UNREACHABLE, fail, printable, settings_and_database
from app.jobs.fork_server import start_fork_server


class Client:
    def __init__(self, http: httpx.Client) -> None:
        self.http = http

    def send(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        while (response := self.http.request(method, path, **arguments)).is_error:
            is_problem = "json" in response.headers.get("content-type", "") and "code" in response.json()
            if not is_problem:
                fail(f"{response.url} answered {response.status_code}. Is it a skewfit service?", UNREACHABLE)
            if (problem := response.json())["code"] != "not_ready":
                fail(in_flags(problem["detail"], path, problem["code"]))
        return response

    def upload(self, file: Path, options: list[tuple[str, str]]) -> str:
        with file.open("rb") as content:
            dataset = self.send(
                "POST", "/v1/datasets", content=content, params=[("name", file.name[:200]), *options]
            ).json()
        show_notes(dataset["notes"])
        return str(dataset["id"])

    def model_at(self, model: str) -> tuple[str, list[str]]:
        """A fit's path, from a file, an id or a name; and its columns of text, which new rows must keep as text."""
        if Path(model).is_file():
            headers = {"Content-Type": "application/json"}
            model = self.send("POST", "/v1/fits/import", content=Path(model).read_bytes(), headers=headers).json()["id"]
        elif not re.fullmatch("[0-9a-f]{32}", model):
            model = self.send("GET", f"/v1/models/{quote(model, safe='')}").json()["fit_id"]
        types = self.send("GET", f"/v1/fits/{model}/export").json()["column_types"]
        return f"/v1/fits/{model}", [name for name, kind in types.items() if kind == "text"]

    def run(self, path: str, body: dict[str, Any], doing: str) -> Any:
        """Submit a job and see it through. Ctrl-C cancels it."""
        job, console = self.send("POST", path, json=body, params={"wait": 0.3}).json(), Console(stderr=True)
        try:
            with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
                task = progress.add_task(doing, total=1)
                while job["status"] in ("queued", "running"):
                    progress.update(task, completed=job["progress"])
                    job = self.send("GET", f"/v1/jobs/{job['id']}", params={"wait": 0.3}).json()
        except KeyboardInterrupt:
            self.http.post(f"/v1/jobs/{job['id']}/cancel")
            raise
        if job["status"] != "succeeded":
            fail(in_flags(job["error"]["detail"]) if job["error"] else "The job was cancelled.")
        return job

    def save(self, path: str, file: Path, **arguments: Any) -> None:
        with Console(stderr=True).status("Writing"):
            content = self.send("POST" if "json" in arguments else "GET", path, **arguments).content
        file.write_bytes(content)
        typer.echo(f"Wrote {file}", err=True)


def show_notes(notes: list[dict[str, Any]]) -> None:
    for note in notes:
        rows = (
            f" ({note['count']:,}: row {', '.join(map(str, note['rows'][:5]))}{', …' * (note['count'] > 5)})"
            if "rows" in note
            else ""
        )
        typer.echo(printable(f"Note: {in_flags(note['message'])}{rows}"), err=True)


@contextmanager
def connect(url: str | None, key: str | None) -> Iterator[Client]:
    try:
        if url is None:
            with _own_service() as http:
                yield Client(http)
        else:
            headers = {b"Authorization": f"Bearer {key}".encode()} if key else {}
            with httpx.Client(base_url=url, headers=headers, timeout=httpx.Timeout(600, connect=10)) as http:
                yield Client(http)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        fail(f"Cannot reach {url}: {error}", UNREACHABLE)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}")


@contextmanager
def _own_service() -> Iterator[httpx.Client]:
    """The whole service on a temporary database, on a socket that only this user can reach."""
    start_fork_server()
    import uvicorn

    from app.api import create_app
    from app.logs import configure_logs
    from app.node import Node

    with TemporaryDirectory(prefix="skewfit-") as folder:
        settings, engine = settings_and_database(
            database_url=f"sqlite:///{folder}/skewfit.db", bootstrap_key=None, log_level="ERROR"
        )
        configure_logs(settings)
        node = Node.start(settings.model_copy(update={"workers": settings.workers or 1}), engine)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path := f"{folder}/socket")
        listener.listen()
        server = uvicorn.Server(uvicorn.Config(create_app(node, "private"), log_config=None, access_log=False))
        threading.Thread(target=server.run, args=([listener],), daemon=True).start()
        try:
            with httpx.Client(
                transport=httpx.HTTPTransport(uds=path), base_url="http://localhost", timeout=None
            ) as http:
                yield http
        finally:
            node.queue.close()
