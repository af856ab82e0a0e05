"""Tables out, as CSV or Parquet."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet


def _inert(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first."""
    return pc.replace_substring_regex(text, r"^(\s*[=+@-]|[\t\r])", r"'\1")


def _blank_for_nan(table: pa.Table) -> list[pa.ChunkedArray]:
    return [pc.if_else(pc.is_nan(c), None, c) if pa.types.is_floating(c.type) else c for c in table.columns]


def to_csv(table: pa.Table) -> memoryview:
    columns = [_inert(column) if column.type == pa.string() else column for column in _blank_for_nan(table)]
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, _inert(pa.array(table.column_names)).to_pylist()), sink)
    return memoryview(sink.getvalue()).cast("B")


def to_parquet(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table(_blank_for_nan(table), table.column_names), sink, use_dictionary=False)
    return memoryview(sink.getvalue()).cast("B")


TABLE_WRITERS = {"text/csv": to_csv, "application/vnd.apache.parquet": to_parquet}
