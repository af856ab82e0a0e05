"""What a job gives back, and how that is kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from app.labels import Labels
from app.storage import fits, jobs
from app.storage.chunks import write_table
from app.storage.database import Scope
from app.storage.fits import StoredModel
from app.storage.tables import result_chunks
from models.core.records import Record
from models.inference.results import FitResult


@dataclass(frozen=True)
class Outcome:
    result: Record
    table: Mapping[str, NDArray[Any] | pa.Array] | None = None
    """The part of the result that has a line for each row."""
    model: StoredModel | None = None
    kept: Mapping[str, tuple[pa.Table, int]] = field(default_factory=dict)
    """Tables that have routes of their own, by name, each with the rows that are to be read at a time."""
    fits: Mapping[str, "Outcome"] = field(default_factory=dict)
    """Fits that the job made on its way, by id."""


def store(scope: Scope, job_id: str, outcome: Outcome, *, announces: bool = True) -> None:
    """Everything, in the one transaction that ends the job. Nothing, if it had ended already."""
    table = None if outcome.table is None else pa.table(dict(outcome.table))
    result, rows = outcome.result.model_dump(), None if table is None else len(table)
    if not (job := jobs.end(scope.connection, job_id, "succeeded", progress=1, result=result, table_rows=rows)):
        return
    if job.kind not in ("fit", "piece"):
        jobs.delete_pieces(scope.connection, job_id)
    if table is not None:
        write_table(scope.connection, result_chunks, job_id, table)
    for name, kept in outcome.kept.items():
        jobs.add_table(scope, job_id, name, *kept)
    if outcome.model is not None and isinstance(outcome.result, FitResult):
        fits.add(scope.connection, job_id, outcome.model, outcome.result)
    elif job.parent_id is not None and job.kind != "piece":
        fits.add_diagnostics(scope.connection, job.parent_id, job_id, result)
    for own_id, own in outcome.fits.items():
        assert own.model is not None
        spec = own.model.model.spec.model_dump() | {"dataset_id": job.dataset_id}
        links = {"dataset_id": job.dataset_id, "comparison_id": job_id if job.kind == "comparison" else None}
        jobs.add(scope, own_id, "fit", spec, Labels(name=job.name, tags=job.tags), **links)
        jobs.start(scope.connection, own_id)
        store(scope, own_id, own, announces=False)
    if announces:
        jobs.announce(scope.connection, job)
