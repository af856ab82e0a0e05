"""Stored datasets."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sa
from pydantic import Field

from app.files.appending import retyped
from app.files.columns import ColumnInfo, ColumnType, Read, describe
from app.labels import Labels
from app.problems import not_found
from app.storage.chunks import CHUNK_ROWS, chunk_rows, read_table, write_table
from app.storage.database import Scope, now, require_same_request
from app.storage.finding import Filters
from app.storage.tables import dataset_chunks, datasets
from models.core.records import Note, Record
from models.core.table import require_columns


class Dataset(Record):
    id: str
    name: str | None
    tags: list[str]
    base_id: str | None = None
    """The dataset that it was made from by appending."""
    n_rows: int
    columns: list[ColumnInfo]
    notes: list[Note]
    """What was skipped or assumed in reading it."""
    reading: dict[str, str | list[str]] = Field(default_factory=dict)
    """The options `missing`, `decimal` and `date_order`, if they were given. They hold for appended rows too."""
    created_at: datetime

    @property
    def types(self) -> dict[str, ColumnType]:
        return {column.name: column.type for column in self.columns}

    @property
    def merged(self) -> list[str]:
        return [column.name for column in self.columns if column.merged]

    @classmethod
    def of(cls, dataset_id: str, labels: Labels, read: Read) -> Self:
        own = {"n_rows": len(read.table), "columns": describe(read.table), "notes": read.notes}
        return cls(id=dataset_id, created_at=now(), **dict(labels), **own)

    def appended(self, dataset_id: str, labels: Labels, read: Read) -> "Dataset":
        more = Dataset.of(dataset_id, labels.over(Labels(name=self.name, tags=self.tags)), read)
        columns = [
            new.model_copy(update={"missing": old.missing + new.missing})
            for old, new in zip(self.columns, more.columns, strict=True)
        ]
        return more.model_copy(update={"base_id": self.id, "n_rows": self.n_rows + more.n_rows, "columns": columns})


_FIELDS = [datasets.c[name] for name in Dataset.model_fields]
_BY_ID = sa.select(*_FIELDS).where(
    datasets.c.id == sa.bindparam("id"), datasets.c.workspace == sa.bindparam("workspace"), ~datasets.c.is_deleted
)
_PART = sa.select(datasets.c.id, datasets.c.base_id, datasets.c.n_rows, datasets.c.chunk_rows)
_CHAIN = _PART.where(datasets.c.id == sa.bindparam("id")).cte(recursive=True)
_CHAIN = _CHAIN.union_all(_PART.where(datasets.c.id == _CHAIN.c.base_id))
_PARTS = sa.select(_CHAIN).order_by(_CHAIN.c.n_rows)


def add(scope: Scope, dataset: Dataset, table: pa.Table, digest: str | None = None, *, is_inline: bool = False) -> None:
    """`table` has the rows that its base lacks."""
    if dataset.base_id:  # The row's lock keeps the base from being deleted meanwhile.
        scope.connection.execute(datasets.update().where(datasets.c.id == dataset.base_id).values(name=datasets.c.name))
        get(scope, dataset.base_id)
    own = {"workspace": scope.workspace, "chunk_rows": (length := chunk_rows(table)), "request_digest": digest}
    scope.connection.execute(datasets.insert(), dataset.model_dump() | own | {"is_inline": is_inline})
    write_table(scope.connection, dataset_chunks, dataset.id, table, length)


def relabel(scope: Scope, dataset_id: str, labels: Labels) -> Dataset:
    get(scope, dataset_id)
    if changes := labels.model_dump(exclude_unset=True):
        scope.connection.execute(datasets.update().where(datasets.c.id == dataset_id).values(changes))
    return get(scope, dataset_id)


def repeated(scope: Scope, dataset_id: str, digest: str | None) -> Dataset | None:
    """The dataset, if it exists. Refuses if another request made it."""
    query = scope.select(datasets, datasets.c.request_digest, datasets.c.is_deleted).where(datasets.c.id == dataset_id)
    if (found := scope.connection.execute(query).first()) is None:
        return None
    require_same_request("deleted" if found.is_deleted else found.request_digest, digest)
    return get(scope, dataset_id)


def get(scope: Scope, dataset_id: str) -> Dataset:
    return Dataset(**scope.one(_BY_ID, "dataset", dataset_id, id=dataset_id, workspace=scope.workspace))


def page(scope: Scope, filters: Filters) -> dict[str, Any]:
    query = scope.select(datasets, *_FIELDS).where(~datasets.c.is_deleted, *filters.conditions(datasets))
    return scope.page(query.order_by(datasets.c.created_at.desc(), datasets.c.id), filters.offset, filters.limit)


def read(scope: Scope, dataset: Dataset, names: Sequence[str] | None = None, rows: range | None = None) -> pa.Table:
    positions = None
    if names is not None:
        require_columns(names, dataset.types)
        wanted = set(names)
        positions = [index for index, name in enumerate(dataset.types) if name in wanted]
    if rows is None and dataset.base_id is None:
        return read_table(scope.connection, dataset_chunks, dataset.id, positions)
    rows, start, tables = range(dataset.n_rows) if rows is None else rows, 0, []
    for part in scope.connection.execute(_PARTS, {"id": dataset.id}).all():
        own = range(max(rows.start - start, 0), min(rows.stop, part.n_rows) - start) or range(0)
        if own or part.id == dataset.id:  # The last has the types that hold for all.
            length = part.chunk_rows or CHUNK_ROWS
            tables.append(read_table(scope.connection, dataset_chunks, part.id, positions, own, length))
        start = part.n_rows
    if not tables:
        raise not_found("dataset", dataset.id)
    return pa.concat_tables(retyped(table, tables[-1].schema) for table in tables)
