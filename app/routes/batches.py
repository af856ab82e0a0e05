"""One model for each group of a table's rows."""

from typing import Annotated

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from app.kinds.batches import BatchKind, BatchRequest
from app.kinds.fitting import OnDataset
from app.storage import jobs
from app.storage.database import new_id
from app.web import examples
from app.web.common import AS_FILES, Call, Caller, IdempotencyKey, Offset, RowLimit, Wait
from app.web.job_collections import add_collection, add_refit
from app.web.job_schemas import Job, job_responses
from app.web.predictions import Predictions, PredictRequest, answer_with
from app.web.submission import result_rows, submit, succeeded
from models.batches.batch import BatchResult, BatchSpec
from models.batches.routing import predict_by_group
from models.core.records import Record
from models.prediction.quantities import point_columns

router = APIRouter(prefix="/v1/batches", tags=["Batches"])


class StoredBatchSpec(BatchSpec, OnDataset):
    pass


class BatchJob(Job[StoredBatchSpec, BatchResult]):
    """A batch, with the counts of its groups once it has succeeded."""


class GroupTable(Record):
    total: int
    columns: dict[str, list[float | bool | str | None]]
    """The `by` columns come first. One that has a name of the table's own gets the prefix `by_`."""


@router.post("", **job_responses(BatchJob))
async def create_batch(
    call: Call,
    request: Annotated[BatchRequest, examples.body(lots=examples.BATCH)],
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Fit the model to each group, over all workers. A group that fails does not fail the rest."""
    return await submit(call, BatchKind(request, call.loader), wait, idempotency_key, "batches")


add_collection(router, BatchKind.name, BatchJob)
add_refit(router, BatchKind, BatchJob, examples.BATCH)


async def _table(call: Caller, batch_id: str, name: str, offset: int, limit: int | None) -> Response:
    await succeeded(call, batch_id, BatchKind.name)
    stored = await run_in_threadpool(call.loader.job, new_id(batch_id, name))
    return call.table(await result_rows(call, stored, offset, limit), total=stored["table_rows"])


@router.get("/{id}/groups", response_model=GroupTable, responses=AS_FILES)
async def get_batch_groups(call: Call, id: str, offset: Offset = 0, limit: RowLimit = None) -> Response:
    """In sorted order, each group's `outcome`, `n`, `loglik`, `aic` and `notes`, or its `error_code` and `error`."""
    return await _table(call, id, "groups", offset, limit)


@router.get("/{id}/coefficients", response_model=GroupTable, responses=AS_FILES)
async def get_batch_coefficients(call: Call, id: str, offset: Offset = 0, limit: RowLimit = None) -> Response:
    """Every coefficient of every group, on the scale of its link, with its interval."""
    return await _table(call, id, "coefficients", offset, limit)


@router.post("/{id}/predict", response_model=Predictions, responses=AS_FILES)
def predict_from_batch(
    call: Call,
    id: str,
    request: Annotated[PredictRequest, examples.body(lots={"rows": [{"lot": "A"}, {"lot": "B"}]})],
    offset: Offset = 0,
    limit: RowLimit = None,
) -> Response:
    """As a fit's predictions, with each row sent to the fit of its group. `keep` is by default the `by` columns."""
    call.needs_delegate(request.work)
    with call.workspace.begin() as scope:
        batch = BatchKind.restore(jobs.succeeded(scope, id, BatchKind.name), call.loader)
    formulas, by, quantities = batch.formulas, batch.request.by, request.each_quantity()
    inputs = [name for side in formulas.sides for name in side.columns]
    optional = [
        *(name for group in formulas.groups for name in group),
        formulas.divisor,
        formulas.spec.precision_column,
    ]
    present = request.column_names(call)
    names = [
        *by,
        *(name for name in inputs if name not in optional),
        *(name for own in quantities for name in point_columns(own)),
    ]
    names += [name for name in present if name in optional]
    table = request.table(call, batch.dataset.types, list(dict.fromkeys(names)))
    page = request.page(call, table, len(quantities), offset, limit)
    found = predict_by_group(formulas, batch.groups, batch.models(id), page, quantities, request)
    request = request if "keep" in request.model_fields_set else request.model_copy(update={"keep": by})
    return answer_with(call, request, page, len(table), quantities, found)
