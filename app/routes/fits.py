"""Fit a model, and read its residuals."""

from typing import Annotated, Self

import sqlalchemy as sa
from fastapi import APIRouter, Response
from pydantic import model_validator
from starlette.concurrency import run_in_threadpool

from app.files.json_tables import JsonTable
from app.files.options import ReadOptions
from app.routes import examples
from app.routes.common import AS_FILES, Call, Caller, IdempotencyKey, Offset, RowLimit, Wait
from app.routes.jobs import add_collection
from app.routes.submission import Job, Order, job_responses, required, submit
from app.storage import datasets, fits, jobs
from app.storage.database import Scope, new_id
from app.storage.datasets import Dataset
from models.core.records import Number, Record, Request
from models.core.specification import FitSpec
from models.diagnostics.residual_report import ResidualReport
from models.estimators.checks import check_columns
from models.inference.results import FitResult
from models.likelihood.formulas import Formulas, read_formulas

router = APIRouter(prefix="/v1/fits", tags=["Fits"])


class OnDataset(Request):
    dataset_id: str | None = None


class WithData(OnDataset):
    data: JsonTable | None = None
    """A table in place of `dataset_id`. It is stored as a dataset."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.dataset_id is None) == (self.data is None):
            raise ValueError("send exactly one of dataset_id and data")
        return self

    def dataset(self, call: Caller, scope: Scope) -> Dataset:
        if self.data is not None:
            return datasets.add(scope, new_id(), None, self.data.read(ReadOptions(), call.node.settings))
        return datasets.get(scope, self.dataset_id or "")

    def order(self, kind: str, dataset: Dataset, cells: float) -> Order:
        return Order(kind, self.model_dump(exclude={"data"}) | {"dataset_id": dataset.id}, cells, dataset.id)


class FitRequest(FitSpec, WithData):
    """A table, a formula and a family are all that a fit needs."""


class StoredFitSpec(FitSpec, OnDataset):
    """`dataset_id` is null for an imported model."""


class FitJob(Job[StoredFitSpec, FitResult]):
    """A fit, with its result once it has succeeded."""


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


def fit_cells(formulas: Formulas, dataset: Dataset) -> float:
    """A guess at a fit's work."""
    effort = (1 if formulas.family.one_peak else 30) * (1 if formulas.spec.estimator.method == "mle" else 300)
    return dataset.n_rows * len(formulas.columns) * effort


def checked_cells(formulas: Formulas, dataset: Dataset) -> float:
    """Refuse what the dataset's columns already show to be wrong."""
    check_columns(formulas, dataset.n_rows, {c.name: c.doubt for c in dataset.columns if c.type == "text"})
    return fit_cells(formulas, dataset)


@router.post("", **job_responses(FitJob))
async def create_fit(
    call: Call,
    request: Annotated[
        FitRequest,
        examples.body(
            gamma_maxwell=examples.MODEL | {"family": "gamma_maxwell"},
            rounded_values=examples.MODEL | {"family": "weibull", "censoring": {"type": "rounded", "unit": 1}},
        ),
    ],
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Queue a regression. It needs no starting values. Set `wait` to get the result in the answer."""

    def check(scope: Scope) -> Order:
        dataset = request.dataset(call, scope)
        formulas = read_formulas(request, list(dataset.types), call.node.settings.limits)
        return request.order("fit", dataset, checked_cells(formulas, dataset))

    return await submit(call, check, wait, idempotency_key, "fits")


add_collection(router, "fit", FitJob)


async def residual_job(call: Caller, fit_id: str) -> sa.RowMapping:
    def check(scope: Scope) -> Order:
        return Order("residuals", {}, 10 * fits.dataset_of(scope, fit_id).n_rows, parent_id=fit_id)

    return await required(call, new_id(call.workspace.name, fit_id, "residuals"), check)


@router.get("/{id}/residuals", response_model=ResidualPage, responses=AS_FILES, tags=["Diagnostics"])
async def get_residuals(call: Call, id: str, offset: Offset = 0, limit: RowLimit = None) -> Response:
    """Six kinds of residual for each row, with the deviance, the errors, and tests for trend and correlation."""
    job = await residual_job(call, id)

    def page() -> Response:
        with call.workspace.begin() as scope:
            table = jobs.table(scope, job, offset, call.row_limit(limit))
        return call.table(table, total=job["table_rows"], **job["result"])

    return await run_in_threadpool(page)
