"""Tables out, as CSV, Parquet or a workbook."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from math import isinf
from tempfile import TemporaryFile
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

CELLS_AT_ONCE = 2_000_000
_SHEET_ROWS = 2**20


def beside(users: pa.Table, ours: pa.Table, prefix: str) -> pa.Table:
    """A user's columns and then ours. One of theirs that has a name of ours gets the prefix."""
    names, taken = [], {*users.column_names, *ours.column_names}
    for name in users.column_names:
        if name in ours.column_names:
            while name in taken:
                name = prefix + name
            taken.add(name)
        names.append(name)
    return pa.table([*users.columns, *ours.columns], [*names, *ours.column_names])


def _inert(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first."""
    return pc.replace_substring_regex(text, r"^(\s*[=+@-]|[\t\r])", r"'\1")


def _blank_for_nan(table: pa.Table) -> list[pa.ChunkedArray]:
    return [pc.if_else(pc.is_nan(c), None, c) if pa.types.is_floating(c.type) else c for c in table.columns]


def _runs(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    for part in parts:
        length = max(CELLS_AT_ONCE // max(part.num_columns, 1), 1)
        yield from (part.slice(start, length) for start in range(0, max(len(part), 1), length))


def to_csv(parts: Iterable[pa.Table]) -> Iterator[memoryview]:
    for number, run in enumerate(_runs(parts)):
        columns = [_inert(column) if column.type == pa.string() else column for column in _blank_for_nan(run)]
        names, sink = _inert(pa.array(run.column_names)).to_pylist(), pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table(columns, names), sink, pyarrow.csv.WriteOptions(include_header=not number))
        yield memoryview(sink.getvalue()).cast("B")


def to_parquet(parts: Iterable[pa.Table]) -> Iterator[bytes]:
    with TemporaryFile() as file, ExitStack() as stack:
        writer = None
        for run in _runs(parts):
            own = pa.table(_blank_for_nan(run), run.column_names, metadata=run.schema.metadata)
            writer = writer or stack.enter_context(
                pyarrow.parquet.ParquetWriter(file, own.schema, use_dictionary=False)
            )
            writer.write_table(own)
        stack.close()
        yield from _pieces(file)


def to_xlsx(parts: Iterable[pa.Table]) -> Iterator[bytes]:
    """Text stays text. Rows that one sheet cannot hold go on in the next."""
    import xlsxwriter

    options = {"constant_memory": True, "remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with TemporaryFile() as file:
        with xlsxwriter.Workbook(file, options) as book:
            sheet, line = None, _SHEET_ROWS
            for run in _runs(parts):
                for cells in [*zip(*(column.to_pylist() for column in _blank_for_nan(run)), strict=True)] or [()]:
                    if sheet is None or line == _SHEET_ROWS:
                        sheet, line = book.add_worksheet(), 1
                        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
                        sheet.add_write_handler(
                            float,
                            lambda own, *cell: own.write_string(*cell[:2], str(cell[2])) if isinf(cell[2]) else None,
                        )
                        sheet.write_row(0, 0, run.column_names, book.add_format({"bold": True}))
                    sheet.write_row(line, 0, cells)
                    line += 1
        yield from _pieces(file)


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, 2**22), b"")


XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
TABLE_WRITERS: dict[str, Callable[[Iterable[pa.Table]], Iterator[bytes | memoryview]]] = {
    "text/csv": to_csv,
    "application/vnd.apache.parquet": to_parquet,
    XLSX: to_xlsx,
}
