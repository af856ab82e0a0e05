"""The way of every job through HTTP: accept it, wait for it, and show it."""

import asyncio
import time
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from fastapi import Response
from starlette.concurrency import run_in_threadpool

from app.jobs.queue import lane_for
from app.kinds.kind import Kind
from app.problems import ProblemDetails, too_large
from app.storage import jobs
from app.storage.database import new_id
from app.web.common import Caller, answer
from app.web.errors import problem_response
from app.web.result_tables import result_table
from models.core.records import Refusal

_REQUIRED_SECONDS = 120


def _accept(call: Caller, job_id: str, new: Kind[Any], may_exist: bool, digest: str | None) -> None:
    queue, limit = call.node.queue, call.node.settings.max_queued_jobs
    with call.workspace.begin() as scope:
        if may_exist and jobs.is_repeat(scope, job_id, digest):
            return
        if jobs.count_waiting(scope) >= limit:
            raise too_large("queued jobs in a workspace", limit, "max_queued_jobs", "queue_full")
    new.check()
    lane, pieces = lane_for(new.cost()), {new_id(): piece for piece in new.pieces(job_id)}
    try:
        with call.workspace.begin() as scope:
            for own_id, own in ({job_id: new} | pieces).items():
                own.add(scope, own_id)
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
            ended.clear()
            is_new, pause = False, min(1.3 * pause, 0.25)


async def submit(
    call: Caller, new: Kind[Any], wait: float, idempotency_key: str | None, collection: str = "jobs"
) -> Response:
    job_id, digest = call.new_id(idempotency_key), await call.digest(idempotency_key)
    job = await finished(call, job_id, None, wait, new, may_exist=bool(idempotency_key), digest=digest)
    location = f"/v1/{collection}/{job['id']}"
    if wait and job["error"]:
        response = problem_response(ProblemDetails(**job["error"]))
        response.headers["Location"] = location
        return response
    response = await shown(call, job)
    response.status_code, response.headers["Location"] = (201 if wait and job["finished_at"] else 202, location)
    return response


async def shown(call: Caller, job: sa.RowMapping, offset: int = 0, limit: int | None = None) -> Response:
    envelope = {name: job[name] for name in (*jobs.ENVELOPE, "result")}
    if job["table_rows"] is None:
        wants_file = call.table_format and job["result"] and call.request.method == "GET"
        return call.table(result_table(job["result"])) if wants_file else answer(envelope)

    def with_rows() -> Response:
        with call.workspace.begin() as scope:
            table = jobs.table(scope, job, offset, call.row_limit(limit))
        if call.table_format:
            return call.table(table)
        return answer(envelope | {"result": job["result"] | {"total": job["table_rows"], "columns": table.to_pydict()}})

    return await run_in_threadpool(with_rows)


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
        jobs.delete(scope, job_id, None)
