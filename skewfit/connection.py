"""Requests and jobs, with problems as exceptions and notes in the log."""

import logging
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import httpx

_FIRST_WAIT, _POLL = 1.0, 0.5
"""Seconds. A job that ends within the first shows no progress."""
_BAR = 30
_ROWS_LISTED = 5
log = logging.getLogger("skewfit")


class Error(Exception):
    """A problem of the service's, whose text names the cause. The `code` is `unreachable` if there was no answer."""

    def __init__(self, code: str, detail: str, path: str = "") -> None:
        super().__init__(code, detail, path)
        self.code, self.detail, self.path = code, detail, path

    def __str__(self) -> str:
        return self.detail


def worded(note: Mapping[str, Any]) -> str:
    if not note.get("rows"):
        return str(note["message"])
    rows = ", ".join(map(str, note["rows"][:_ROWS_LISTED])) + ", …" * (note["count"] > _ROWS_LISTED)
    return f"{note['message']} ({note['count']:,}: row {rows})"


def log_notes(notes: Iterable[Mapping[str, Any]]) -> None:
    for note in notes:
        log.warning("%s", worded(note))


class Connection:
    def __init__(self, http: httpx.Client, why_unreachable: Callable[[Exception], str]) -> None:
        self._http, self._why_unreachable = http, why_unreachable

    def request(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        """Any route, with the arguments of `httpx.request`. It waits for what is still being computed."""
        while True:
            try:
                response = self._http.request(method, path, **arguments)
            except httpx.TransportError as error:
                raise Error("unreachable", self._why_unreachable(error)) from None
            if response.is_success:
                return response
            if response.headers.get("content-type") != "application/problem+json":
                raise Error("unreachable", f"{response.url} answered {response.status_code}. Is it a skewfit service?")
            if (problem := response.json())["code"] != "not_ready":
                raise Error(problem["code"], problem["detail"], path)

    def run(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        """Submit any job, and give it once it has succeeded. An interrupt cancels it."""
        job = self.request("POST", path, json=body).json()
        try:
            return self._finished(job["id"])
        except KeyboardInterrupt:
            self._http.post(f"/v1/jobs/{job['id']}/cancel")
            raise

    def _finished(self, job_id: str) -> dict[str, Any]:
        is_watched, wait, bar = sys.stderr.isatty() or "ipykernel" in sys.modules, _FIRST_WAIT, ""
        try:
            while not (job := self.request("GET", f"/v1/jobs/{job_id}", params={"wait": wait}).json())["finished_at"]:
                if is_watched:
                    wait, filled = _POLL, "█" * round(_BAR * job["progress"])
                    bar = f"{job['kind']} {job['status']:7} {filled:░<{_BAR}} {job['progress']:4.0%}"
                    print(f"\r{bar}", end="", file=sys.stderr, flush=True)
        finally:
            if bar:
                print("\r" + " " * len(bar), end="\r", file=sys.stderr, flush=True)
        if job["status"] != "succeeded":
            error = job["error"] or {"code": "cancelled", "detail": "The job was cancelled."}
            raise Error(error["code"], error["detail"])
        return dict(job)
