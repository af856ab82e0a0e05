"""Find the table in a grid of cells that may have a title above it, and empty rows and columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.files import numbers
from app.files.columns import Read
from app.files.inference import typed_table
from app.files.options import ReadOptions
from models.core.records import Note, Refusal, quoted

TOP_ROWS = 200
"""How many rows are looked at to find the header."""

_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_TITLE = re.compile(r"^#|:\s*$")

Grid = Sequence[Sequence[str]]


def filled(row: Sequence[str]) -> set[int]:
    return {index for index, cell in enumerate(row) if cell.strip()}


def _numbers_in(row: Sequence[str]) -> int:
    cells = numbers.undressed(pa.array([cell.strip() for cell in row], pa.string()))
    return int(pc.or_(*(numbers.is_number(cells, mark) for mark in numbers.MARKS)).true_count)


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
    # A row index has no name, so a header may lack its first cell.
    header, *later = (
        i for i, row in enumerate(rows) if len(row) > 0.7 * width or (len(row) == width - 1 and min(row, default=0))
    )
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


def table_under(top: Grid, header: int, columns: Sequence[pa.ChunkedArray], options: ReadOptions) -> Read:
    """`columns` are the cells below the header. A blank in a typed one is null."""
    names = [clean_name(name) for name in top[header]]
    names += [""] * (len(columns) - len(names))
    columns = [_trimmed(cells) if cells.type == pa.string() else cells for cells in columns]
    present = [pc.not_equal(c, "").fill_null(False) if c.type == pa.string() else c.is_valid() for c in columns]
    if columns and not pc.all(any_present := reduce(pc.or_, present), min_count=0).as_py():
        columns = [cells.filter(any_present) for cells in columns]
    total = _total_row(columns)
    columns = [cells[:total] for cells in columns] if total else columns
    kept = [index for index in range(len(columns)) if names[index] or pc.any(present[index]).as_py()]
    read = typed_table([names[i] or f"column_{i + 1}" for i in kept], [columns[i] for i in kept], options)
    skipped = [" ".join(row).strip() for row in top[:header] if filled(row)]
    if skipped:
        message = f"The header is row {header + 1}. What stands above it was skipped, from {quoted(skipped[0])}."
        read.notes.insert(0, Note(code="title_skipped", message=message, count=len(skipped)))
    if total:
        read.notes.append(
            Note(code="total_skipped", message=f"Row {total + 1} is a total. It was skipped, with anything below it.")
        )
    return read


def _total_row(columns: Sequence[pa.ChunkedArray]) -> int | None:
    """A spreadsheet's total would be fitted as one more row. A level of that name has other rows too."""
    for cells in (cells for cells in columns if cells.type == pa.string()):
        for row in range(max(len(cells) - 3, 1), len(cells)):
            if _TOTAL.fullmatch(label := cells[row].as_py() or "") and pc.sum(pc.equal(cells, label)).as_py() == 1:
                return row
    return None


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Most columns hold only printable ASCII, which is far quicker to see than to trim."""
    data = (np.frombuffer(chunk.buffers()[2] or b"", dtype=np.int8) for chunk in cells.chunks)
    if all(part.min(initial=127) > ord(" ") for part in data):
        return cells
    if pc.any(pc.starts_with(cells, ' "')).as_py():  # Arrow takes a quote after a space for text.
        cells = pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1")
    return pc.utf8_trim_whitespace(cells)
