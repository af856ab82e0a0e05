"""What a job gives back, and how that is kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from app.storage import fits, jobs
from app.storage.chunks import write_table
from app.storage.database import Scope
from app.storage.fits import StoredModel
from app.storage.tables import result_chunks
from models.choosing.comparison import ComparisonResult
from models.core.records import Record
from models.diagnostics.bootstrap import BootstrapResult
from models.inference.results import FitResult
from models.studies.specification import StudyResult


@dataclass(frozen=True)
class Outcome:
    result: Record
    table: Mapping[str, NDArray[Any]] | None = None
    """The part of the result that has a line for each row."""
    model: StoredModel | None = None
    large_covariance: NDArray[Any] | None = None
    fits: Mapping[str, "Outcome"] = field(default_factory=dict)
    """Fits that the job made on its way, by id."""


def store(
    scope: Scope, job_id: str, outcome: Outcome, dataset_id: str | None = None, fit_id: str | None = None
) -> None:
    """Everything, in the one transaction that ends the job. Nothing, if it had ended already."""
    table = None if outcome.table is None else pa.table(dict(outcome.table))
    result, rows = outcome.result.model_dump(), None if table is None else len(table)
    if not jobs.end(scope.connection, job_id, "succeeded", progress=1, result=result, table_rows=rows):
        return
    if isinstance(outcome.result, StudyResult | ComparisonResult | BootstrapResult):
        jobs.delete_pieces(scope.connection, job_id)
    if table is not None:
        write_table(scope.connection, result_chunks, job_id, table)
    if outcome.model is not None and isinstance(outcome.result, FitResult):
        fits.add(scope.connection, job_id, outcome.model, outcome.result)
        if outcome.large_covariance is not None:
            fits.add_covariance(scope, job_id, pa.array(outcome.large_covariance.ravel()))
    elif fit_id is not None:
        fits.add_diagnostics(scope.connection, fit_id, job_id, result)
    for own_id, own in outcome.fits.items():
        assert own.model is not None
        jobs.add(scope, own_id, "fit", own.model.model.spec.model_dump() | {"dataset_id": dataset_id}, dataset_id)
        jobs.start(scope.connection, own_id)
        store(scope, own_id, own)
