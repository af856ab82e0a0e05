"""The way of every job through HTTP: accept it, wait for it, and show it."""

import asyncio
import time
from contextlib import suppress
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from fastapi import Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from app.jobs.queue import LANES, lane_for
from app.kinds.kind import Kind
from app.problems import ProblemDetails, too_large
from app.storage import jobs
from app.storage.database import new_id
from app.storage.deleting import delete_job
from app.web.common import Caller, NotSmall, answer
from app.web.errors import problem_response
from app.web.result_tables import result_table
from models.core.records import Refusal
from models.core.specification import defines_a_family

_REQUIRED_SECONDS = 120
_SMALL_ROWS = 1_000
"""A result with so many is written out in a few milliseconds."""


def _accept(call: Caller, job_id: str, new: Kind[Any], may_exist: bool, digest: str | None) -> None:
    queue, limit = call.node.queue, call.node.settings.max_queued_jobs
    with call.workspace.begin() as scope:
        if may_exist and jobs.is_repeat(scope, job_id, digest):
            return
        if jobs.count_waiting(scope) >= limit:
            raise too_large("queued jobs in a workspace", limit, "max_queued_jobs", "queue_full")
    new.check()
    pieces = [new_id() for _ in range(count)] if (count := new.count_pieces()) > 1 else []
    lane = lane_for(new.piece_cost() if pieces else new.cost())
    try:
        with call.workspace.begin() as scope:
            new.add(scope, job_id)
            for number, piece_id in enumerate(pieces):
                jobs.add(scope, piece_id, "piece", {"number": number}, parent_id=job_id)
            jobs.sign(scope, job_id, digest)
            is_direct = not pieces and queue.has_room(lane)
            for queued in [] if is_direct else pieces or [job_id]:
                queue.enqueue(scope, queued, lane)
    except sa.exc.IntegrityError:
        with call.workspace.begin() as scope:
            if not jobs.is_repeat(scope, job_id, digest):  # Otherwise a twin of this request got there first.
                raise
    else:
        if is_direct:
            queue.start_here(call.workspace.name, job_id, lane)
        else:
            queue.wake(lane)


def _read(call: Caller, job_id: str, kind: str | None) -> sa.RowMapping:
    with call.workspace.begin() as scope:
        return jobs.get(scope, job_id, kind)


async def succeeded(call: Caller, job_id: str, kind: str) -> sa.RowMapping:
    def read() -> sa.RowMapping:
        with call.workspace.begin() as scope:
            return jobs.succeeded(scope, job_id, kind)

    return await run_in_threadpool(read)


async def finished(
    call: Caller,
    job_id: str,
    kind: str | None,
    wait: float,
    new: Kind[Any] | None = None,
    *,
    may_exist: bool = True,
    digest: str | None = None,
) -> sa.RowMapping:
    """The job once it has ended, or as it is after `wait` seconds. A `new` one is accepted first."""
    deadline, pause = time.monotonic() + wait, 0.05
    with call.node.queue.waiters.watch(job_id) as ended:
        if new is not None:
            await run_in_threadpool(_accept, call, job_id, new, may_exist, digest)
        is_new = not may_exist
        while True:
            if not (is_new and wait):
                job = await run_in_threadpool(_read, call, job_id, kind)
                if job["finished_at"] or time.monotonic() >= deadline:
                    return job
            # Another node may be the one that ends it, and says nothing.
            with suppress(TimeoutError):
                async with asyncio.timeout(min(pause, deadline - time.monotonic())):
                    await ended.wait()
            if not ended.is_set() and await call.request.is_disconnected():
                raise ClientDisconnect
            ended.clear()
            is_new, pause = False, min(1.3 * pause, 0.25)


class Accepted(Exception):  # noqa: N818
    """A job has been stored. A delegate raises it, to leave the waiting to the API process."""

    def __init__(self, job_id: str, wait: float, collection: str) -> None:
        super().__init__(job_id, wait, collection)


async def submit(
    call: Caller, new: Kind[Any], wait: float, idempotency_key: str | None, collection: str = "jobs"
) -> Response:
    if defines_a_family(new.request):
        call.needs_delegate(rows=0)
    job_id, digest = call.new_id(idempotency_key), await call.digest(idempotency_key)
    if call.role == "delegate":
        _accept(call, job_id, new, bool(idempotency_key), digest)
        raise Accepted(job_id, wait, collection)
    job = await finished(call, job_id, None, wait, new, may_exist=bool(idempotency_key), digest=digest)
    return await _created(call, job, wait, collection)


async def submitted(call: Caller, accepted: Accepted) -> Response:
    """The rest of `submit`, after a delegate's part."""
    job_id, wait, collection = accepted.args
    for lane in LANES:
        call.node.queue.wake(lane)
    return await _created(call, await finished(call, job_id, None, wait), wait, collection)


async def _created(call: Caller, job: sa.RowMapping, wait: float, collection: str) -> Response:
    location = f"/v1/{collection}/{job['id']}"
    if wait and job["error"]:
        response = problem_response(ProblemDetails(**job["error"]))
        response.headers["Location"] = location
        return response
    try:
        response = await shown(call, job)
    except NotSmall as large:  # Begun again, this request would make a second job.
        path = call.request.scope["root_path"] + location
        raise NotSmall(large.lane, {"method": "GET", "path": path, "query_string": b""}, location) from None
    response.status_code, response.headers["Location"] = (201 if wait and job["finished_at"] else 202, location)
    return response


async def shown(call: Caller, job: sa.RowMapping, offset: int = 0, limit: int | None = None) -> Response:
    envelope = {name: job[name] for name in (*jobs.ENVELOPE, "result")}
    if job["table_rows"] is None:
        wants_file = call.table_format and job["result"] and call.request.method == "GET"
        return call.table(result_table(job["result"])) if wants_file else answer(envelope)

    table = await result_rows(call, job, offset, limit)
    if call.table_format:
        return call.table(table)
    return answer(envelope | {"result": job["result"] | {"total": job["table_rows"], "columns": table.to_pydict()}})


async def result_rows(call: Caller, job: sa.RowMapping, offset: int, limit: int | None) -> pa.Table:
    if job["table_rows"] > _SMALL_ROWS:
        call.needs_delegate(call.row_limit(limit) or job["table_rows"])

    def read() -> pa.Table:
        with call.workspace.begin() as scope:
            return jobs.table(scope, job, offset, call.row_limit(limit))

    return await run_in_threadpool(read)


async def required(call: Caller, job_id: str, new: Kind[Any]) -> sa.RowMapping:
    """A job that a GET needs. It is made if it is not there, and its result is kept."""
    job = await finished(call, job_id, None, _REQUIRED_SECONDS, new)
    if job["status"] in jobs.UNFINISHED:
        raise Refusal("not_ready", "This is still being computed. Ask again shortly.")
    if job["status"] != "succeeded":
        await run_in_threadpool(_forget, call, job_id)  # So that asking again tries again.
        error = job["error"] or {"code": "not_succeeded", "detail": "The job that this needs was cancelled."}
        raise Refusal(error["code"], error["detail"])
    return job


async def computed(call: Caller, new: Kind[Any]) -> Any:
    """The result of a job that is not kept."""
    job_id = new_id()
    try:
        return (await required(call, job_id, new))["result"]
    finally:
        await run_in_threadpool(_forget, call, job_id)


def _forget(call: Caller, job_id: str) -> None:
    with suppress(Refusal), call.workspace.begin() as scope:
        delete_job(scope, job_id, None)
