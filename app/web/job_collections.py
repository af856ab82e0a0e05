"""The routes that every collection of jobs has."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from app.storage import jobs
from app.web.common import AS_FILES, Call, Limit, Offset, RowLimit, Wait, answer
from app.web.job_schemas import JobList, Status
from app.web.submission import finished, shown


def add_collection(router: APIRouter, kind: str, model: Any) -> None:
    """List, get and delete, for the jobs of one kind. The kind `job` stands for all."""

    @router.get("", response_model=JobList, name=f"list_{kind}s")
    def list_jobs(
        call: Call,
        status: Status | None = None,
        dataset_id: str | None = None,
        kind_filter: Annotated[str | None, Query(alias="kind", include_in_schema=kind == "job")] = None,
        offset: Offset = 0,
        limit: Limit = 100,
    ) -> Response:
        """Newest first, without their results."""
        filters = {"status": status, "dataset_id": dataset_id, "kind": kind_filter if kind == "job" else kind}
        with call.workspace.begin() as scope:
            return answer(jobs.page(scope, filters, offset, limit))

    @router.get("/{id}", response_model=model, responses=AS_FILES, name=f"get_{kind}")
    async def get_job(call: Call, id: str, wait: Wait = 0, offset: Offset = 0, limit: RowLimit = None) -> Response:
        """`offset` and `limit` page a result's `columns`, which also go out as CSV or Parquet.

        So do a ranking, a table of coefficients, a study's items and a selection's steps.
        """
        return await shown(call, await finished(call, id, kind, wait), offset, limit)

    @router.delete("/{id}", status_code=204, name=f"delete_{kind}")
    def delete_job(call: Call, id: str) -> None:
        """Stop it if it is running, and remove it with its result. A fit takes its analyses along."""
        with call.workspace.begin() as scope:
            jobs.delete(scope, id, kind)
        call.request.app.state.models.forget(call.workspace, id)
        call.node.queue.flush_deleted()
