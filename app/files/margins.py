"""The rows at a table's edges that are no data: units under the header, and totals and notes at the foot."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from app.files import censored, missing

Grid = Sequence[Sequence[str]]

MOST_NOTE_ROWS = 500
"""A registry's export ends in about a hundred lines of notes."""
_SAMPLE_ROWS = 20
"""Enough to tell a column of values from one of words."""
_TOTAL_ROWS = 3
"""A total stands among so many last rows, above a mean perhaps."""
_WORDS_OF_A_SENTENCE = 5
"""More than a name usually has."""

_VALUE = re.compile(r"(?=\D*\d)[\W\d]+([eET][\W\d]+Z?)?")
_BRACKETED = re.compile(r"\(.*\)|\[.*\]|[-= ]{2,}")
_WORD = re.compile(r"[^\W\d_]{2,}")
_LABEL = re.compile(r"(data )?(sources?|(foot)?notes?) ?:", re.IGNORECASE)
_NOTE_SIGN = re.compile(r"[-=_`]{3}|[*†‡©]|# |\(\d+ rows?|[^:]+:(\s|$)")
_TOTAL = r"(?i)^(grand |sub)?totals?:?$"


def is_value(cell: str) -> bool:
    """A number or a date in figures, however it is dressed."""
    return bool(_VALUE.fullmatch(cell.strip()))


def is_label(cell: str) -> bool:
    """Whether it begins as a note does, whatever follows."""
    return bool(_LABEL.match(cell))


def is_bracketed(row: Sequence[str]) -> bool:
    """As units are. A rule of dashes counts too."""
    return all(_BRACKETED.fullmatch(cell.strip()) for cell in row if cell.strip())


def _is_word(cell: str) -> bool:
    return bool(cell) and not is_value(cell) and cell.lower() not in missing.AMONG_VALUES


def _texts(cells: pa.ChunkedArray) -> list[str]:
    return ["" if cell is None else str(cell) for cell in cells.to_pylist()]


def _row(columns: Sequence[pa.ChunkedArray], place: int) -> list[str]:
    return [_texts(cells[place : place + 1])[0] for cells in columns]


def _holds_values(cells: Sequence[str]) -> bool:
    return sum(map(is_value, cells)) >= max(sum(map(_is_word, cells)), 1)


def starts_with_units(columns: Sequence[pa.ChunkedArray], missing_spellings: Sequence[str]) -> bool:
    """Whether the first row has no value, and has words of its own above the columns that hold values."""
    first = _row(columns, 0)
    if any(is_value(cell) or re.match(censored.NO_LIMIT_GIVEN, cell) for cell in first):
        return False
    units, others = set(), []
    for cell, cells in zip(first, columns, strict=True):
        if _is_word(cell) and cell not in missing_spellings:
            if cell in (below := _texts(cells[1:_SAMPLE_ROWS])):
                return False
            if _holds_values(below):
                units.add(cell)
            else:
                others.append(cell)
    # Beside a name, one word is more likely a remark in place of a value.
    if len(units) > 1 or not is_bracketed(others):
        return len(units) > 1
    return bool(units) or (bool(others) and any(_holds_values(_texts(cells[1:_SAMPLE_ROWS])) for cells in columns))


def start_of_notes(columns: Sequence[pa.ChunkedArray]) -> int:
    """The first row of the notes that end the table, or its length if it has none."""
    start = count = len(columns[0])
    has_values: list[bool] = []
    for place in range(count - 1, max(count - MOST_NOTE_ROWS, 0), -1):
        row = _row(columns, place)
        if not is_label(row[0]) and any(map(is_value, row)):
            break
        has_values = has_values or [_holds_values(_texts(cells[:_SAMPLE_ROWS])) for cells in columns]
        if _opens_notes(row, has_values):
            start = place
    # What begins as the table's own first row does is one of its rows.
    return count if start < count and _opens_notes(_row(columns, 0), has_values) else start


def _opens_notes(row: Sequence[str], has_values: Sequence[bool]) -> bool:
    """A note stands in the first column, though its commas may have split it."""
    first, *others = row
    if not first or is_value(first) or not any(has_values) or re.match(censored.NO_LIMIT_GIVEN, first):
        return False
    if is_label(first):
        return True
    if any(others) and not has_values[0]:
        return False
    is_among_values = has_values[0] and len(row) > 1 and all(_is_word(cell) for cell in row if cell)
    least_words = 2 if is_among_values and not any(others) else _WORDS_OF_A_SENTENCE
    return bool(_NOTE_SIGN.match(first)) or len(_WORD.findall(" ".join(row))) >= least_words


def total_rows(columns: Sequence[pa.ChunkedArray]) -> list[int]:
    """A spreadsheet's total would be fitted as one more row. A level of that name has other rows too.

    Subtotals are known by a column that holds nothing else.
    """
    for cells in (cells for cells in columns if cells.type == pa.string()):
        start = max(len(cells) - _TOTAL_ROWS, 1)
        for row, label in enumerate(_texts(cells[start:]), start):
            if not re.match(_TOTAL, label):
                continue
            is_total = pc.match_substring_regex(cells, _TOTAL).fill_null(False)
            totals: list[int] = pc.indices_nonzero(is_total).to_pylist()
            if len(totals) == pc.sum(pc.not_equal(cells, "")).as_py() < len(cells):
                return sorted({*totals, *range(row, len(cells))})
            if pc.sum(pc.equal(cells, label)).as_py() == 1:
                return list(range(row, len(cells)))
    return []
