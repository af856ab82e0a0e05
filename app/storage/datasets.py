"""Stored datasets."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sa

from app.files.columns import ColumnInfo, ColumnType, Read, describe
from app.storage.chunks import CHUNK_ROWS, chunk_rows, read_table, write_table
from app.storage.database import Scope, now, require_same_request
from app.storage.tables import dataset_chunks, datasets, jobs
from models.core.records import Note, Record, Refusal
from models.core.table import require_columns

_FIELDS = [column for column in datasets.c if column.name not in ("workspace", "chunk_rows", "request_digest")]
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


def add(scope: Scope, dataset: Dataset, table: pa.Table, digest: str | None = None) -> None:
    own = {"workspace": scope.workspace, "chunk_rows": (length := chunk_rows(table)), "request_digest": digest}
    scope.connection.execute(datasets.insert(), dataset.model_dump() | own)
    write_table(scope.connection, dataset_chunks, dataset.id, table, length)


def repeated(scope: Scope, dataset_id: str, digest: str | None) -> Dataset | None:
    """The dataset, if it exists. Refuses if another request made it."""
    found = scope.connection.execute(
        scope.select(datasets, datasets.c.request_digest).where(datasets.c.id == dataset_id)
    ).first()
    require_same_request(found[0] if found else None, digest)
    return None if found is None else get(scope, dataset_id)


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
    length = (
        None
        if rows is None
        else scope.connection.scalar(sa.select(datasets.c.chunk_rows).where(datasets.c.id == dataset.id))
    )
    return read_table(scope.connection, dataset_chunks, dataset.id, positions, rows, length or CHUNK_ROWS)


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
