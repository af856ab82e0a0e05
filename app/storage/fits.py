"""Stored fits: the model that predicts, and the rows that SQL can query."""

from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from app.files.columns import ColumnType
from app.storage import datasets, jobs
from app.storage.database import Scope, new_id
from app.storage.tables import coefficients, diagnostics, fits
from models.core.records import Record, Refusal
from models.core.specification import name_of
from models.inference.model import Model
from models.inference.results import FitResult


class StoredModel(Record):
    model: Model
    column_types: dict[str, ColumnType]
    """Of the columns that the fit used, so that new rows are read as those were."""


def add(connection: sa.Connection, fit_id: str, stored: StoredModel, result: FitResult) -> None:
    spec = stored.model.spec
    about = {"family": name_of(spec.family), "formula": spec.formula, "estimator": spec.estimator.method}
    found = {"outcome": result.outcome, "n": result.n, "model": stored.model_dump()}
    connection.execute(fits.insert(), {"id": fit_id} | about | found)
    rows = [
        {name: _or_null(value) for name, value in coefficient} | {"fit_id": fit_id, "position": position}
        for position, coefficient in enumerate(result.coefficients)
    ]
    connection.execute(coefficients.insert(), rows)
    add_diagnostics(connection, fit_id, fit_id, result.model_dump(include={"loglik", "criteria", "plug_in_criteria"}))


def large_covariance(scope: Scope, fit_id: str) -> pa.ChunkedArray:
    """Line after line."""
    if not jobs.exists(scope, own_id := new_id(fit_id, "covariance")):
        raise Refusal("no_rows", "This fit was imported, and an export leaves out so large a covariance.")
    return jobs.table(scope, jobs.get(scope, own_id))["value"]


def add_diagnostics(connection: sa.Connection, fit_id: str, job_id: str, result: Mapping[str, Any]) -> None:
    """Every single figure of a result, under its dotted path."""
    rows = [
        {"fit_id": fit_id, "job_id": job_id, "name": name, "value": _or_null(value)} for name, value in _figures(result)
    ]
    if rows:
        connection.execute(diagnostics.insert(), rows)


def _figures(result: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in result.items():
        if isinstance(value, dict):
            yield from _figures(value, f"{prefix}{name}.")
        elif isinstance(value, float):
            yield prefix + name, value


def _or_null(value: Any) -> Any:
    return None if isinstance(value, float) and not isfinite(value) else value


def get(scope: Scope, fit_id: str) -> StoredModel:
    jobs.succeeded(scope, fit_id, "fit")
    return StoredModel.model_validate(
        scope.one(sa.select(fits.c.model).where(fits.c.id == fit_id), "fit", fit_id)["model"]
    )


def size(scope: Scope, fit_id: str) -> int:
    """Of its model, in characters."""
    jobs.succeeded(scope, fit_id, "fit")
    return (
        scope.connection.scalar(sa.select(sa.func.length(sa.cast(fits.c.model, sa.Text))).where(fits.c.id == fit_id))
        or 0
    )


def dataset_of(scope: Scope, fit_id: str) -> datasets.Dataset:
    dataset_id = jobs.succeeded(scope, fit_id, "fit")["dataset_id"]
    if dataset_id is None:
        raise Refusal(
            "no_rows", "This fit was imported without its rows. It can predict and score, but not be examined."
        )
    return datasets.get(scope, dataset_id)
