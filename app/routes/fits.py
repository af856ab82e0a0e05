"""Fit a model, and read its residuals."""

from typing import Annotated

import pyarrow as pa
from fastapi import APIRouter, Query, Response

from app.kinds.fitting import FitKind, FitRequest
from app.storage import fits, jobs
from app.web import examples
from app.web.common import AS_FILES, Call, IdempotencyKey, Offset, RowLimit, Wait, answer
from app.web.job_collections import add_collection, add_refit
from app.web.job_schemas import FitJob, job_responses
from app.web.needs import residual_job
from app.web.submission import result_rows, submit
from models.core.records import Note, Number, Record, Refusal
from models.core.specification import Seed
from models.diagnostics.residual_report import ResidualReport
from models.inference.draws import drawn_columns

router = APIRouter(prefix="/v1/fits", tags=["Fits"])
_MOST_DRAWN = 10_000_000


class ResidualColumns(Record):
    row: list[int]
    observed: list[Number]
    median: list[Number]
    response: list[Number]
    quantile: list[Number]
    cox_snell: list[Number]
    martingale: list[Number]
    deviance: list[Number]
    unit_deviance: list[Number]
    relative_error: list[Number]
    censored: list[bool]


class ResidualPage(ResidualReport):
    total: int
    columns: ResidualColumns


class Covariance(Record):
    covariance: list[list[Number]]
    """In the order of the coefficients."""


@router.post("", **job_responses(FitJob))
async def create_fit(
    call: Call,
    request: Annotated[
        FitRequest,
        examples.body(
            gamma_maxwell=examples.MODEL | {"family": "gamma_maxwell"},
            uploaded_table={"dataset_id": examples.UPLOADED, "formula": examples.MODEL["formula"], "family": "gamma"},
            rounded_values=examples.MODEL | {"family": "weibull", "censoring": {"type": "rounded", "unit": 1}},
        ),
    ],
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Queue a regression. It needs no starting values. Set `wait` to get the result in the answer."""
    return await submit(call, FitKind(request, call.loader), wait, idempotency_key, "fits")


add_collection(router, FitKind.name, FitJob)
add_refit(router, FitKind, FitJob)


@router.get("/{id}/covariance", response_model=Covariance)
def get_covariance(call: Call, id: str) -> Response:
    """That of the standard errors. A fit's result has it too, up to 200 coefficients."""
    call.needs_delegate(rows=0)
    with call.workspace.begin() as scope:
        result = jobs.succeeded(scope, id, "fit")["result"]
        matrix = result["covariance"] or fits.large_covariance(scope, id).to_numpy().reshape(
            len(result["coefficients"]), -1
        )
    return answer({"covariance": matrix})


class Draws(Record):
    columns: dict[str, list[float]]
    """Each coefficient, as `parameter: term`, on the scale of its link."""
    notes: list[Note]


@router.get("/{id}/draws", response_model=Draws, responses=AS_FILES)
def get_draws(
    call: Call, id: str, count: Annotated[int, Query(ge=1, le=1_000_000)] = 1000, seed: Annotated[Seed, Query()] = 0
) -> Response:
    """Seeded draws of the coefficients, for a sensitivity analysis elsewhere."""
    call.needs_delegate(count)
    model = call.loader.stored_model(id).model
    if count * len(model.coefficients) > _MOST_DRAWN:
        raise Refusal("too_large", f"`count` times the coefficients may come to at most {_MOST_DRAWN:,}.")
    columns, notes = drawn_columns(model, count, seed)
    return call.table(pa.table(columns), notes=notes)


@router.get("/{id}/residuals", response_model=ResidualPage, responses=AS_FILES, tags=["Diagnostics"])
async def get_residuals(call: Call, id: str, offset: Offset = 0, limit: RowLimit = None) -> Response:
    """Six kinds of residual for each row, with the deviance, the errors, and tests for trend and correlation."""
    job = await residual_job(call, id)

    return call.table(await result_rows(call, job, offset, limit), total=job["table_rows"], **job["result"])
