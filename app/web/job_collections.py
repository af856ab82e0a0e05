"""The routes that every collection of jobs has."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from app.kinds.fitting import FittingKind, WithData
from app.labels import Labels
from app.storage import jobs
from app.storage.deleting import delete_job
from app.storage.jobs import JobFilters
from app.web import examples
from app.web.common import AS_FILES, Call, Cascade, IdempotencyKey, Offset, RowLimit, Wait, answer
from app.web.job_schemas import AnyJobSummary, JobList, job_responses
from app.web.submission import finished, shown, submit


def add_collection(router: APIRouter, kind: str, model: Any) -> None:
    """List, get, relabel and delete, for the jobs of one kind. The kind `job` stands for all."""

    @router.get("", response_model=JobList, name=f"list_{router.prefix.removeprefix('/v1/')}")
    def list_jobs(call: Call, filters: Annotated[JobFilters, Query()]) -> Response:
        """Newest first, without their results."""
        with call.workspace.begin() as scope:
            return answer(jobs.page(scope, filters if kind == "job" else filters.model_copy(update={"kind": kind})))

    @router.get("/{id}", response_model=model, responses=AS_FILES, name=f"get_{kind}")
    async def get_job(call: Call, id: str, wait: Wait = 0, offset: Offset = 0, limit: RowLimit = None) -> Response:
        """`offset` and `limit` page a result's `columns`, which also go out as CSV or Parquet.

        So do a ranking, a table of coefficients, a study's items and a selection's steps.
        """
        return await shown(call, await finished(call, id, kind, wait), offset, limit)

    @router.patch("/{id}", response_model=AnyJobSummary, name=f"relabel_{kind}")
    def relabel_job(call: Call, id: str, labels: Annotated[Labels, examples.body(tags=examples.LABELS)]) -> Response:
        """Set its name, its tags, or both."""
        with call.workspace.begin() as scope:
            jobs.relabel(scope, id, kind, labels)
            job = jobs.get(scope, id)
        return answer({name: job[name] for name in jobs.ENVELOPE})

    @router.delete("/{id}", status_code=204, name=f"delete_{kind}")
    def delete(call: Call, id: str, cascade: Cascade = False) -> None:
        """Stop it if it is running, and remove it with its result. A fit takes its analyses along.

        A cascade also takes the fits that it made, and a table that came in its request and has no other use.
        """
        with call.workspace.begin() as scope:
            gone = delete_job(scope, id, kind, cascade=cascade)
        call.deleted(gone)


class Refit(WithData):
    """The other table. The name and the tags carry over, unless others are given."""


def add_refit(router: APIRouter, kind: type[FittingKind[Any]], model: Any, example: Any = examples.MODEL) -> None:
    @router.post("/{id}/refit", name=f"refit_{kind.name}", **job_responses(model))
    async def refit(
        call: Call,
        id: str,
        request: Annotated[Refit, examples.body(rows={"data": example["data"]})],
        wait: Wait = 0,
        idempotency_key: IdempotencyKey = None,
    ) -> Response:
        """The same request on another table, as a new job."""
        old = await finished(call, id, kind.name, 0)
        labels = {name: old[name] for name in Labels.model_fields if name not in request.model_fields_set}
        new = kind(kind.schema.validate_python(old["spec"] | dict(request) | labels), call.loader)
        return await submit(call, new, wait, idempotency_key, router.prefix.removeprefix("/v1/"))
