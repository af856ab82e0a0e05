"""Any job, whatever its kind."""

from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from app.storage import jobs
from app.web.common import Call
from app.web.job_collections import add_collection
from app.web.job_schemas import Job
from app.web.submission import finished, shown


class AnyJob(Job[dict[str, Any], dict[str, Any]]):
    """The `spec` and `result` are those of the job's kind."""


router = APIRouter(prefix="/v1/jobs", tags=["Jobs"])
add_collection(router, "job", AnyJob)


@router.post("/{id}/cancel", response_model=AnyJob)
async def cancel_job(call: Call, id: str) -> Response:
    """A running job's process is ended within a second."""

    def cancel() -> None:
        with call.workspace.begin() as scope:
            jobs.cancel(scope, id)

    await run_in_threadpool(cancel)
    call.node.queue.waiters.notify(id)
    return await shown(call, await finished(call, id, "job", 0))
