"""Find the table in a grid of cells that may have a title above it, notes below it, and empty rows and columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.files import margins, numbers
from app.files.columns import Read
from app.files.inference import no_rows, typed_table
from app.files.margins import Grid
from app.files.options import ReadOptions
from models.core.arrays import Integers
from models.core.records import Note, Refusal, quoted

TOP_ROWS = 200
"""How many rows are looked at to find the header."""
_FULL_SHARE = 0.7
"""A header names more than this share of the columns, and a title seldom fills so many."""

_TITLE = re.compile(r"^#|:\s*$")


def filled(row: Sequence[str]) -> set[int]:
    return {index for index, cell in enumerate(row) if cell.strip()}


def _numbers_in(row: Sequence[str]) -> int:
    return int(numbers.is_any_number(pa.array([cell.strip() for cell in row], pa.string())).true_count)


def is_all_numbers(row: Sequence[str]) -> bool:
    return _numbers_in(row) == len(filled(row))


def find_header(top: Grid, options: ReadOptions) -> int:
    """The first row that is about as full as the rest, unless it reads as a title above a row of names."""
    rows = [filled(row) for row in top]
    if not any(rows) or (options.header_row or 1) > len(top):
        raise Refusal("empty_table", "The file has no table in it.")
    if options.header_row:
        return options.header_row - 1
    usual = Counter(len(row) for row in rows if row).most_common()
    width = max(size for size, count in usual if count * 2 >= usual[0][1])

    def may_be_header(index: int) -> bool:
        """A row index has no name, so a header may lack its first cell, or as in R leave it out."""
        row = rows[index]
        if (is_full := len(row) > _FULL_SHARE * width) or len(row) != width - 1 or not row:
            return is_full
        is_over_values = any(margins.is_value(cell) for below in top[index + 1 : index + 2] for cell in below)
        return min(row) > 0 or (1 < len(row) == len(top[index]) and is_over_values)

    header, *later = filter(may_be_header, range(len(rows)))
    later = [index for index in later if not margins.is_bracketed(top[index])]
    for following, below in pairwise(later[:5]):
        is_title = (
            len(rows[following]) > len(rows[header])
            or not rows[header + 1]
            or _TITLE.search(top[header][min(rows[header])])
            or _numbers_in(top[header])
        )
        if not is_title or _numbers_in(top[following]) or not _numbers_in(top[below]):
            break
        header = following
    if is_all_numbers(top[header]):
        raise Refusal(
            "no_header",
            f"Row {header + 1} should name the columns, but holds only numbers. Add a row of names, "
            "or point to it with the option `header_row`.",
        )
    return header


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.replace("\ufeff", "").split()))


@dataclass(frozen=True)
class Body:
    """A table's cells, without what stood around them."""

    names: list[str]
    columns: list[pa.ChunkedArray]
    places: Integers
    """Where each of its rows stood below the header."""
    sources: list[int]
    """Where each of its columns stood."""
    notes: list[Note]

    def numbers_of(self, places: Sequence[int]) -> Integers:
        """The numbers in the dataset of those of these rows that it has."""
        return np.flatnonzero(np.isin(self.places, places)) + 1 if places else np.array([], dtype=np.intp)

    def typed(self, options: ReadOptions) -> Read:
        read = typed_table(self.names, self.columns, options)
        return Read(read.table, self.notes + read.notes)


def find_body(top: Grid, header: int, columns: Sequence[pa.ChunkedArray], options: ReadOptions) -> Body:
    """`columns` are the cells below the header. A blank in a typed one is null."""
    names = [clean_name(name) for name in top[header]]
    names += [""] * (len(columns) - len(names))
    columns = [_trimmed(cells) if cells.type == pa.string() else cells for cells in columns]
    present = [pc.not_equal(c, "").fill_null(False) if c.type == pa.string() else c.is_valid() for c in columns]
    sources = [index for index in range(len(columns)) if names[index] or pc.any(present[index]).as_py()]
    places: Integers = np.flatnonzero(reduce(pc.or_, present).to_numpy()) if columns else np.array([], dtype=np.intp)
    if not len(places):
        raise no_rows()
    table = pa.table([columns[index] for index in sources], list(map(str, sources)))
    table, places, notes = _without_margins(table.take(places) if len(places) < len(table) else table, places, options)
    if skipped := [" ".join(row).strip() for row in top[:header] if filled(row)]:
        message = f"The header is row {header + 1}. What stands above it was skipped, from {quoted(skipped[0])}."
        notes.insert(0, Note(code="title_skipped", message=message, count=len(skipped)))
    # A column with no name may have held only notes.
    sources = [index for index in sources if names[index] or pc.any(present[index].take(places)).as_py()]
    names = [names[index] or f"column_{index + 1}" for index in sources]
    return Body(names, [table[str(index)] for index in sources], places, sources, notes)


def _without_margins(table: pa.Table, places: Integers, options: ReadOptions) -> tuple[pa.Table, Integers, list[Note]]:
    def line(row: int) -> str:
        return quoted(" ".join(str(cell) for cells in table.columns if (cell := cells[row].as_py())))

    notes = []
    if margins.starts_with_units(table.columns, options.missing or []):
        message = f"The row under the header, {line(0)}, was skipped as units. If it holds the names, set `header_row`."
        notes.append(Note(code="units_skipped", message=message))
        table, places = table[1:], places[1:]
    if (end := margins.start_of_notes(table.columns)) < len(table):
        message = f"The notes below the table were skipped, from {line(end)}."
        notes.append(Note(code="notes_skipped", message=message, count=len(table) - end))
        table, places = table[:end], places[:end]
    if totals := margins.total_rows(table.columns):
        message = f"Totals were skipped, from {line(totals[0])}, and so was anything below the last."
        notes.append(Note(code="total_skipped", message=message, count=len(totals)))
        kept = np.delete(np.arange(len(table)), totals)
        table, places = table.take(kept), places[kept]
    return table, places, notes


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Most columns hold only printable ASCII, which is far quicker to see than to trim."""
    data = (np.frombuffer(chunk.buffers()[2] or b"", dtype=np.int8) for chunk in cells.chunks)
    if all(part.min(initial=127) > ord(" ") for part in data):
        return cells
    if pc.any(pc.starts_with(cells, ' "')).as_py():  # Arrow takes a quote after a space for text.
        cells = pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1")
    return pc.utf8_trim_whitespace(cells)
