"""The six types of column, and their conversion for the statistics."""

import json
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from app.files import censored
from models.core.records import Note, Record
from models.core.table import MARKS, TRUTH, Categorical, Censored, Column

ColumnType = Literal["number", "integer", "boolean", "text", "date", "censored"]
NUMERIC_TYPES = {"number", "integer", "censored"}

DOUBT, CENSORED, MERGED, ORDER, FORMAT = b"doubt", b"censored", b"merged", b"order", b"format"
"""Keys of a field's metadata, and part of the stored format."""
_MICROSECONDS_A_DAY = 86_400e6


class ColumnInfo(Record):
    name: str
    type: ColumnType
    """A date counts as its days since 1970 in a formula. `censored` is numbers with cells such as <0.5."""
    missing: int
    doubt: str | None = Field(default=None, exclude_if=lambda doubt: doubt is None)
    """For text that is mostly numbers or dates: the cell that kept it from being read as such."""
    merged: bool = Field(default=False, exclude_if=lambda merged: not merged)
    """Whether a workbook's merged cell gave one value to several rows."""


@dataclass(frozen=True)
class Read:
    table: pa.Table
    notes: list[Note] = field(default_factory=list)


def type_of(about: pa.Field) -> ColumnType:
    if CENSORED in (about.metadata or {}):
        return "censored"
    if pa.types.is_temporal(about.type):
        return "date"
    names: dict[pa.DataType, ColumnType] = {pa.int64(): "integer", pa.bool_(): "boolean", pa.string(): "text"}
    return names.get(about.type, "number")


def doubt_of(column: pa.Field) -> str | None:
    return (column.metadata or {}).get(DOUBT, b"").decode() or None


def describe(table: pa.Table) -> list[ColumnInfo]:
    return [
        ColumnInfo(
            name=about.name,
            type=type_of(about),
            missing=values.null_count,
            doubt=doubt_of(about),
            merged=MERGED in (about.metadata or {}),
        )
        for about, values in zip(table.schema, table.columns, strict=True)
    ]


def to_column(about: pa.Field, values: pa.ChunkedArray) -> Column:
    match type_of(about):
        case "text" | "censored" as kind:
            levels = pc.unique(values).drop_null().sort()
            if order := (about.metadata or {}).get(ORDER):  # Any level that it lacks comes last.
                levels = levels.take(pc.sort_indices(pc.index_in(levels, pa.array(json.loads(order), pa.string()))))
            codes = pc.index_in(values, levels).fill_null(-1).to_numpy().astype(np.intp)
            if kind == "text":
                return Categorical(codes, tuple(levels.to_pylist()), doubt_of(about))
            marks, numbers = censored.split(levels)
            return Censored(
                codes,
                tuple(levels.to_pylist()),
                doubt_of(about),
                numbers=numbers.cast(pa.float64()).to_numpy(),
                marks=pc.index_in(marks, pa.array(MARKS)).to_numpy(),
            )
        case "boolean":
            return Categorical(values.cast(pa.int64()).fill_null(-1).to_numpy(), TRUTH)
        case "date":
            return np.asarray(values.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy() / _MICROSECONDS_A_DAY)
    return np.asarray(values.to_numpy(), dtype=float)
