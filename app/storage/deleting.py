"""Delete jobs and datasets, alone or with what depends on them."""

from collections.abc import Sequence

import sqlalchemy as sa

from app.storage import jobs as stored_jobs
from app.storage.database import Scope
from app.storage.tables import datasets, jobs, model_names
from models.core.records import Refusal, listing

_NEED_THEIR_ROWS = ("fit", "batch")


def delete_job(scope: Scope, job_id: str, kind: str | None, *, cascade: bool = False) -> Sequence[str]:
    """The ids of the jobs that went. A cascade takes the fits that it made, and a table that came in its request."""
    job, chosen = stored_jobs.get(scope, job_id, kind), jobs.c.id == job_id
    if cascade:
        chosen |= jobs.c.comparison_id == job_id
        if job["kind"] == "selection" and job["result"]:
            chosen |= jobs.c.id == job["result"]["fit_id"]
    gone = _delete_jobs(scope, chosen)
    if cascade and job["dataset_id"] and _locked(scope, job["dataset_id"])["is_inline"]:
        is_used = scope.connection.scalar(sa.select(sa.exists().where(jobs.c.dataset_id == job["dataset_id"])))
        if not is_used:
            delete_dataset(scope, job["dataset_id"])
    return gone


def _delete_jobs(scope: Scope, chosen: sa.ColumnElement[bool]) -> Sequence[str]:
    named = sa.select(model_names.c.name).where(model_names.c.fit_id.in_(sa.select(jobs.c.id).where(chosen)))
    if names := scope.connection.scalars(named).all():
        raise Refusal(
            "in_use", f"The model name {listing(names)} points to a fit that would go. Move or delete the name first."
        )
    return scope.connection.scalars(jobs.delete().where(chosen).returning(jobs.c.id)).all()


def _locked(scope: Scope, dataset_id: str) -> sa.RowMapping:
    """The row's lock keeps a fit, or more rows, from being added between a check and the deletion."""
    mine = (datasets.c.id == dataset_id) & (datasets.c.workspace == scope.workspace) & ~datasets.c.is_deleted
    scope.connection.execute(datasets.update().where(mine).values(name=datasets.c.name))
    return scope.one(sa.select(datasets.c.is_inline).where(mine).with_for_update(), "dataset", dataset_id)


def delete_dataset(scope: Scope, dataset_id: str, *, cascade: bool = False) -> Sequence[str]:
    """The ids of the jobs that went. Datasets that were made from it by appending keep all their rows."""
    _locked(scope, dataset_id)
    is_on_it = jobs.c.dataset_id == dataset_id
    users = sa.select(jobs.c.id).where(is_on_it, jobs.c.kind.in_(_NEED_THEIR_ROWS) | jobs.c.finished_at.is_(None))
    if not cascade and (ids := scope.connection.scalars(users.limit(5)).all()):
        raise Refusal(
            "in_use",
            f"Fits or running jobs use this dataset, such as {', '.join(ids)}. Delete them, or send ?cascade=true.",
        )
    gone = _delete_jobs(scope, is_on_it)
    scope.connection.execute(datasets.update().where(datasets.c.id == dataset_id).values(is_deleted=True, name=None))
    later, next_id = datasets.alias(), dataset_id
    is_unneeded = datasets.c.is_deleted & ~sa.exists().where(later.c.base_id == datasets.c.id)
    while next_id:
        purge = datasets.delete().where(datasets.c.id == next_id, is_unneeded).returning(datasets.c.base_id)
        next_id = scope.connection.scalar(purge) or ""
    return gone
