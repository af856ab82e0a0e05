"""Tables in JSON, as `columns` or as `rows`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import time
from decimal import Decimal
from math import isfinite
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ConfigDict, Field, StrictBool, StrictFloat, StrictInt, model_validator

from app.files import censored, dates
from app.files.columns import CENSORED, DOUBT, NUMERIC_TYPES, ColumnType, Read, to_column
from app.files.inference import typed_table
from app.files.limits import check_size
from app.files.options import ReadOptions
from app.settings import Settings
from models.core.records import Refusal, Request, quoted
from models.core.spelling import SPELLINGS_OF_TRUTH
from models.core.table import TRUTH, Categorical, Column, Table, level_name, require_columns, require_inputs

Cell = StrictInt | StrictFloat | StrictBool | str | None


class JsonTable(Request):
    """Send `columns` or `rows`. null is a missing value."""

    model_config = ConfigDict(allow_inf_nan=True)
    sources: ClassVar[tuple[str, ...]] = ("columns", "rows")

    columns: dict[str, Annotated[list[Cell], Field(fail_fast=True)]] | None = None
    rows: Annotated[list[dict[str, Cell]], Field(fail_fast=True)] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(getattr(self, source) is not None for source in self.sources) != 1:
            raise ValueError(f"send exactly one of {', '.join(self.sources)}")
        if self.columns and len(lengths := {len(cells): name for name, cells in self.columns.items()}) > 1:
            raise ValueError(
                "the columns differ in length: "
                + ", ".join(f"{quoted(n)} has {k}" for k, n in list(lengths.items())[:2])
            )
        return self

    @property
    def count(self) -> int:
        return len(self.rows) if self.rows is not None else len(next(iter((self.columns or {}).values()), []))

    @property
    def names(self) -> list[str]:
        return list(self.columns or dict.fromkeys(name for row in self.rows or () for name in row))

    def cells(self, name: str) -> list[Any]:
        return self.columns[name] if self.columns else [row.get(name) for row in self.rows or ()]

    def read(self, options: ReadOptions, settings: Settings) -> Read:
        names = self.names
        check_size(self.count, len(names), settings)
        return typed_table(names, [arrow_cells(self.cells(name)) for name in names], options, typed_source=True)

    def read_as(self, names: Sequence[str], types: Mapping[str, ColumnType]) -> Table:
        """New rows for a model. Each column is read as it was in the fit, whatever it looks like."""
        present = self.names if self.count else names
        require_inputs([name for name in names if name in types], present)
        require_columns(names, present)
        columns = {
            name: column_as(name, self.cells(name) if self.count else [], types.get(name, "number")) for name in names
        }
        return Table.numbered(columns, self.count, tuple(names))


def arrow_cells(cells: Sequence[Any]) -> pa.ChunkedArray:
    """Cells of one kind keep it. Mixed ones become text, to be read as a file's would be."""
    kinds = set(map(type, cells)) - {type(None)}
    if (len(kinds) <= 1 and time not in kinds) or kinds == {int, float}:
        with suppress(pa.ArrowInvalid, OverflowError):
            return pa.chunked_array([pa.array(cells)])
    return pa.chunked_array([pa.array(map(_unambiguous, cells), pa.string())])


def _unambiguous(cell: Any) -> str | None:
    """A true number among text is written with no decimal mark, so that no option can misread it."""
    if isinstance(cell, float) and isfinite(cell) and not cell.is_integer():
        sign, digits, exponent = Decimal(repr(cell)).as_tuple()
        return f"{'-' if sign else ''}{''.join(map(str, digits))}e{exponent}"
    return cell_text(cell)


def cell_text(cell: Any) -> str | None:
    return None if cell is None else level_name(cell) if isinstance(cell, bool | float) else str(cell)


def column_as(name: str, cells: list[Any], kind: ColumnType) -> Column:
    if kind in NUMERIC_TYPES:
        with suppress(ValueError, OverflowError, TypeError):  # Text or dates, which are refused below.
            return np.array(cells, dtype=float)
    text = [(cell_text(cell) or "").strip() if cell == cell else "" for cell in cells]  # NaN is missing.
    if kind == "text":
        levels = {level: code for code, level in enumerate(sorted(set(text) - {""}))}
        codes = np.array([levels.get(cell, -1) for cell in text], dtype=np.intp)
        return Categorical(codes, tuple(levels), from_numbers=not any(isinstance(cell, str) for cell in cells))
    if kind == "boolean":
        codes = np.array([SPELLINGS_OF_TRUTH.get(cell.lower(), -1) for cell in text], dtype=np.intp)
        _refuse_unread(name, text, codes < 0, "true or false")
        return Categorical(codes, TRUTH)
    if kind == "date":
        dmy, mdy = (dates.to_dates(pa.array(text, pa.string()), order) for order in dates.ORDERS)
        days, other = (np.asarray(to_column(pa.field(name, t.type), pa.chunked_array([t]))) for t in (dmy, mdy))
        _refuse_unread(name, text, days != other, "a date such as 2020-03-23")
        return days
    marks, bare = censored.split(pa.array(text, pa.string()))
    values = np.array([_number(cell) for cell in bare.to_pylist()])
    _refuse_unread(name, text, np.isnan(values), "a number")
    if not pc.any(pc.not_equal(marks, "")).as_py():
        return values
    written = pa.chunked_array([censored.joined(marks, pa.array(values, from_pandas=True))])
    return to_column(pa.field(name, pa.string(), metadata={CENSORED: "", DOUBT: censored.doubt(written)}), written)


def _number(text: str) -> float:
    with suppress(ValueError):
        return float(text)
    return np.nan


def _refuse_unread(name: str, text: list[str], unread: Any, expected: str) -> None:
    for row in np.flatnonzero(unread):
        if text[row]:
            raise Refusal(
                "invalid_value",
                f"{quoted(name)} is {quoted(text[row])} in row {row + 1}. It must be {expected}, or null.",
            )
