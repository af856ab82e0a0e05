"""Columns that come with a type of their own, from a workbook, Parquet or JSON."""

from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from app.files import dates, numbers
from models.core.records import Note, Refusal, quoted

DAY = timedelta(days=1)
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def native_values(name: str, values: pa.ChunkedArray, *, as_numbers: bool) -> pa.ChunkedArray:
    """Whole numbers that floating point would merge are text, unless numbers are asked for."""
    kind = values.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        if not pc.all(pc.less(pc.abs(pc.subtract(pc.year(values), 5000)), 5000), min_count=0).as_py():
            raise Refusal("unreadable_file", f"The column {quoted(name)} has a date outside the years 1 to 9999.")
        return dates.narrowed(values.cast(pa.timestamp("us"), safe=False))
    if pa.types.is_time(kind):
        return pa.chunked_array([[cell and str(cell) for cell in values.to_pylist()]], pa.string())
    if pa.types.is_duration(kind):
        ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False)
        return numbers.narrowed(pc.divide(ticks, DAY.total_seconds() * _TICKS_A_SECOND[kind.unit]))
    if pa.types.is_boolean(kind):
        return values
    if pa.types.is_floating(kind) or pa.types.is_null(kind):
        return numbers.narrowed(values.cast(pa.float64()))
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        # By way of text, a decimal becomes the same number as in a CSV.
        floats = (values.cast(pa.string()) if pa.types.is_decimal(kind) else values).cast(pa.float64(), safe=False)
        if not as_numbers and (pc.max(pc.abs(floats)).as_py() or 0) >= numbers.EXACT_INTEGERS:
            return values.cast(pa.string())
        return numbers.narrowed(floats)
    raise not_cells(name, kind)


def not_cells(name: str, kind: pa.DataType) -> Refusal:
    return Refusal(
        "unreadable_file",
        f"The column {quoted(name)} holds {kind}. Cells must be numbers, text, truth values, dates or durations.",
    )


def duration_note(name: str) -> Note:
    return Note(code="durations_as_days", message=f"The durations in {quoted(name)} were read as numbers of days.")
