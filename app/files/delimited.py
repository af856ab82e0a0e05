"""CSV, TSV and their kin."""

import io
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from app.files.columns import Read
from app.files.dialects import TOP_CHARACTERS, Dialect, dialect_of, usual_length
from app.files.grid import TOP_ROWS, filled, find_body, find_header
from app.files.limits import check_size
from app.files.margins import MOST_NOTE_ROWS, Grid, is_value
from app.files.options import ReadOptions
from app.settings import Settings
from models.core.records import Refusal, quoted, row_notes

_BATCH_CELLS = 2**16
"""So many cells are Python strings at a time."""
_END_OF_FILE = "\x1a"


@dataclass(frozen=True)
class _Layout:
    dialect: Dialect
    skip: int
    """The lines up to the header's end."""
    width: int
    named: int
    """The cells up to the last that has a name. A row with fewer ends early."""
    may_pad: bool

    def ragged(self, row: list[str]) -> Refusal:
        remedy = (
            "Where spaces separate, write NA in empty cells, and put quotes around cells that hold spaces."
            if self.dialect.gap
            else "Give each column a name, and put quotes around cells that hold the delimiter."
        )
        line, cells = quoted(self.dialect.delimiter.join(row)), "one cell" if len(row) == 1 else f"{len(row)} cells"
        return Refusal("unreadable_file", f"The line {line} has {cells} where the table has {self.width}. {remedy}")


@dataclass
class _Cells:
    columns: list[pa.ChunkedArray]
    padded: list[int] = field(default_factory=list)
    misfits: dict[int, list[str]] = field(default_factory=dict)
    """The rows that cannot be data. Each stands whole in its first cell, in case it is a note."""


def read_delimited(path: Path, options: ReadOptions, settings: Settings) -> Read:
    with path.open(encoding=options.encoding, newline="") as file:
        text = file.read(TOP_CHARACTERS).removeprefix("\ufeff")
    if "\0" in text:
        raise UnicodeError
    lines = list(io.StringIO(text, newline=""))
    dialect = dialect_of(lines, options.delimiter)
    numbered = list(islice(dialect.rows(lines), TOP_ROWS))
    top = [row for row, _ in numbered]
    header = find_header(dialect.with_prose_whole(top), options)
    rows = [row for row in top[header + 1 :] if filled(row)]
    width, has_row_names = _width(top[header], rows)
    check_size(0, width, settings)
    if has_row_names:
        top[header].insert(0, "")  # R's write.table gives its row names no heading.
    named = max(filled(top[header]), default=0) + 1
    layout = _Layout(dialect, numbered[header][1], width, named, may_pad=not (has_row_names or dialect.gap))
    cells = _even_cells(path, options.encoding, layout, settings)
    cells = cells or _uneven_cells(path, options.encoding, layout, settings)
    _require_closed_quotes(path, cells.columns)
    body = find_body(top, header, cells.columns, options)
    for place, row in cells.misfits.items():
        if body.numbers_of([place]).size:
            raise layout.ragged(row)
    padded = body.numbers_of(cells.padded)
    if rows and len(padded) == len(body.places):  # It may be the header that has a cell too many.
        raise layout.ragged(rows[0])
    read = body.typed(options.model_copy(update={"delimiter": dialect.delimiter}))
    message = "These rows have fewer cells than the header. The cells at their ends were read as missing."
    return Read(read.table, read.notes + row_notes("rows_padded", message, padded))


def _width(names: list[str], rows: Grid) -> tuple[int, bool]:
    """The cells in a row, and whether the first is a row's name, which the header lacks."""
    if not (data := [row for row in rows if any(map(is_value, row))] or rows):
        return len(names), False
    if usual_length(data) == len(names) + 1:
        return len(names) + 1, all(row[-1].strip() for row in data if len(row) > len(names))
    longest = max((len(row) for row in data if len(row) <= len(names)), default=0)
    return max(longest, max(filled(names), default=0) + 1), False


def _even_cells(path: Path, encoding: str, layout: _Layout, settings: Settings) -> _Cells | None:
    """The quick way, by Arrow. None unless every row has the table's width."""
    if layout.dialect.gap:
        return None
    delimiter, uneven = layout.dialect.delimiter, []

    def on_uneven(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f"{delimiter} \t{_END_OF_FILE}"):
            return "skip"
        uneven.append(row)
        return "error"

    names, batches, count = [str(index) for index in range(layout.width)], [], 0
    try:
        with pyarrow.csv.open_csv(
            pa.OSFile(str(path)),
            pyarrow.csv.ReadOptions(skip_rows=layout.skip, column_names=names, encoding=encoding, block_size=2**22),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_uneven),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ) as reader:
            for batch in reader:
                batches.append(batch)
                check_size(count := count + len(batch), layout.width, settings)
    except pa.ArrowInvalid as error:
        if uneven:
            return None
        if "UTF8" in str(error):
            raise UnicodeError from None
        if not any(words in str(error) for words in ("Empty CSV", "Could not skip")):
            raise
    return _Cells(list(pa.Table.from_batches(batches).columns) if count else [])


def _uneven_cells(path: Path, encoding: str, layout: _Layout, settings: Settings) -> _Cells:
    width, found, count = layout.width, _Cells([]), 0
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    with path.open(encoding=encoding, newline="") as file:
        rows = (row for row, _ in layout.dialect.rows(islice(file, layout.skip, None)))
        rows = (row for row in rows if "".join(row).strip(f" \t{_END_OF_FILE}"))
        while batch := list(islice(rows, _BATCH_CELLS // width + 1)):
            for place, row in enumerate(batch, count):
                if len(row) == width:
                    continue
                if any(map(str.strip, row[width:])) or (len(row) < layout.named and not layout.may_pad):
                    found.misfits[place] = row.copy()
                    row[:] = [layout.dialect.delimiter.join(row)]
                elif len(row) < layout.named:
                    found.padded.append(place)
                row[:] = row[:width] + [""] * (width - len(row))
            check_size(count := count + len(batch), width, settings)
            # The first row may be units, and the last ones notes.
            if place := next((place for place in found.misfits if 0 < place < count - MOST_NOTE_ROWS), 0):
                raise layout.ragged(found.misfits[place])
            for own, cells in zip(chunks, zip(*batch, strict=True), strict=True):
                own.append(pa.array(cells, pa.string()))
    found.columns = [pa.chunked_array(own) for own in chunks] if count else []
    return found


def _require_closed_quotes(path: Path, columns: list[pa.ChunkedArray]) -> None:
    """An open quote takes the rest of the file for one cell."""
    last = next(filter(None, (cells[-1].as_py() for cells in reversed(columns))), "")
    if {"\n", "\r"} & set(last) and not _tail(path).endswith(b'"'):
        raise Refusal(
            "unreadable_file", f"A quote opens in row {len(columns[0])}, at {quoted(last[:30])}, and never closes."
        )


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 256, 0))
        return file.read().rstrip(b"\r\n\0 \x1a\t;|,")
