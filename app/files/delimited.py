"""CSV, TSV and their kin."""

import csv
import io
from collections import Counter
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from app.files.columns import Read
from app.files.grid import TOP_ROWS, Grid, filled, find_header, is_all_numbers, table_under
from app.files.limits import check_size
from app.files.options import ReadOptions
from app.settings import Settings
from models.core.records import Refusal, quoted

_DELIMITERS = "\t;|,"
_NO_DELIMITER = "\x1f"
_TOP_CHARACTERS = 2**20

csv.field_size_limit(_TOP_CHARACTERS)


def read_delimited(path: Path, options: ReadOptions, settings: Settings) -> Read:
    with path.open(encoding=options.encoding, newline="") as file:
        text = file.read(_TOP_CHARACTERS).removeprefix("\ufeff")
    if "\0" in text:
        raise UnicodeError
    lines = list(io.StringIO(text, newline=""))
    delimiter = options.delimiter or _even_delimiter(lines)
    top, ends = _top_rows(lines, delimiter)
    header = find_header(top, options)
    body = [row for row in top[header + 1 :] if filled(row)]
    width = _usual_length(body) if body else len(top[header])
    check_size(0, width, settings)
    if max(filled(top[header]), default=0) >= width or width > len(top[header]) + 1:
        raise _ragged(len(top[header]), next(delimiter.join(row) for row in body if len(row) == width), width)
    if width > len(top[header]) and all(row[-1].strip() for row in body):
        top[header].insert(0, "")  # R's write.table gives its row names no heading.
    columns = _read_cells(path, options.encoding, delimiter, ends[header], width, settings)
    if columns and {"\n", "\r"} & set(columns[-1][-1].as_py()) and not _tail(path).endswith(b'"'):
        raise Refusal(
            "unreadable_file",
            f"A quote opens in row {len(columns[0])}, at {quoted(columns[-1][-1].as_py()[:30])}, and never closes.",
        )
    return table_under(top, header, columns, options.model_copy(update={"delimiter": delimiter}))


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 256, 0))
        return file.read().rstrip(b"\r\n\0 \x1a")


def _top_rows(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [(row, reader.line_num) for row in islice(reader, TOP_ROWS)]
    return [row for row, _ in rows], [end for _, end in rows]


def _usual_length(rows: Grid) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _even_delimiter(lines: list[str]) -> str:
    """The one that splits the most lines alike, where the first of those lines holds names."""
    scores = {}
    for delimiter in _DELIMITERS:
        rows = [row for row in _top_rows(lines, delimiter)[0] if filled(row) and not row[0].startswith("# ")]
        split = [row for row in rows if len(row) > 1]
        if len(split) * 2 > len(rows) and (split[0] is rows[0] or not is_all_numbers(split[0])):
            usual = _usual_length(split)
            scores[delimiter] = sum(len(row) == usual for row in split)
    return max(scores, key=scores.__getitem__, default=_NO_DELIMITER)


def _read_cells(
    path: Path, encoding: str, delimiter: str, skip: int, width: int, settings: Settings
) -> list[pa.ChunkedArray]:
    ragged: list[Refusal] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f"{delimiter} \t\x1a"):
            return "skip"
        ragged.append(_ragged(width, row.text, row.actual_columns))
        return "error"

    names, batches, count = [str(index) for index in range(width)], [], 0
    try:
        with pyarrow.csv.open_csv(
            pa.OSFile(str(path)),
            pyarrow.csv.ReadOptions(skip_rows=skip, column_names=names, encoding=encoding, block_size=2**22),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ) as reader:
            for batch in reader:
                batches.append(batch)
                check_size(count := count + len(batch), width, settings)
    except pa.ArrowInvalid as error:
        if ragged:
            raise ragged[0] from None
        if "UTF8" in str(error):
            raise UnicodeError from None
        if not any(words in str(error) for words in ("Empty CSV", "Could not skip")):
            raise
    return list(pa.Table.from_batches(batches).columns) if batches else []


def _ragged(expected: int, line: str, found: int) -> Refusal:
    return Refusal(
        "unreadable_file",
        f"The line {quoted(line)} has {found} cells where the table has {expected}. Put quotes around "
        "cells that hold the delimiter, and take out any notes below the table.",
    )
