"""Stored datasets."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sa

from app.files.columns import ColumnInfo, ColumnType, Read, describe
from app.storage.chunks import read_table, write_table
from app.storage.database import Scope, now
from app.storage.tables import dataset_chunks, datasets, jobs
from models.core.records import Note, Record, Refusal
from models.core.table import require_columns

_FIELDS = [column for column in datasets.c if column.name != "workspace"]
_BY_ID = sa.select(*_FIELDS).where(
    datasets.c.id == sa.bindparam("id"), datasets.c.workspace == sa.bindparam("workspace")
)


class Dataset(Record):
    id: str
    name: str | None
    n_rows: int
    columns: list[ColumnInfo]
    notes: list[Note]
    """What was skipped or assumed in reading it."""
    created_at: datetime

    @property
    def types(self) -> dict[str, ColumnType]:
        return {column.name: column.type for column in self.columns}

    @property
    def merged(self) -> list[str]:
        return [column.name for column in self.columns if column.merged]

    @classmethod
    def of(cls, dataset_id: str, name: str | None, read: Read) -> Self:
        table = read.table
        return cls(
            id=dataset_id, name=name, n_rows=len(table), columns=describe(table), notes=read.notes, created_at=now()
        )


def add(scope: Scope, dataset: Dataset, table: pa.Table) -> None:
    scope.connection.execute(datasets.insert(), dataset.model_dump() | {"workspace": scope.workspace})
    write_table(scope.connection, dataset_chunks, dataset.id, table)


def get(scope: Scope, dataset_id: str) -> Dataset:
    return Dataset(**scope.one(_BY_ID, "dataset", dataset_id, id=dataset_id, workspace=scope.workspace))


def page(scope: Scope, name: str | None, offset: int, limit: int) -> dict[str, Any]:
    query = scope.select(datasets, *_FIELDS).order_by(datasets.c.created_at.desc(), datasets.c.id)
    return scope.page(query if name is None else query.where(datasets.c.name == name), offset, limit)


def read(scope: Scope, dataset: Dataset, names: Sequence[str] | None = None, rows: range | None = None) -> pa.Table:
    positions = None
    if names is not None:
        require_columns(names, dataset.types)
        wanted = set(names)
        positions = [index for index, name in enumerate(dataset.types) if name in wanted]
    return read_table(scope.connection, dataset_chunks, dataset.id, positions, rows)


def delete(scope: Scope, dataset_id: str) -> None:
    # Taking the row's lock first keeps a fit from being added between the check and the deletion.
    mine = (datasets.c.id == dataset_id) & (datasets.c.workspace == scope.workspace)
    scope.connection.execute(datasets.update().where(mine).values(name=datasets.c.name))
    scope.one(sa.select(datasets.c.id).where(mine).with_for_update(), "dataset", dataset_id)
    users = sa.select(jobs.c.id).where(
        jobs.c.dataset_id == dataset_id, (jobs.c.kind == "fit") | jobs.c.finished_at.is_(None)
    )
    if ids := scope.connection.scalars(users.limit(5)).all():
        raise Refusal("in_use", f"Fits or running jobs use this dataset, such as {', '.join(ids)}. Delete them first.")
    scope.connection.execute(datasets.delete().where(mine))
