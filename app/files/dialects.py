"""How the lines of a text file split into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from app.files import numbers
from app.files.grid import TOP_ROWS, filled, is_all_numbers
from app.files.margins import Grid, is_label, is_value

TOP_CHARACTERS = 2**20
"""How much of a file is looked at to find its dialect and its header."""
_DELIMITERS = "\t;|,"
_NO_DELIMITER = "\x1f"
_WITHOUT_NAMES = 0.25
"""What a row counts for if no row of names splits as it does: it may have split at a decimal comma."""

csv.field_size_limit(TOP_CHARACTERS)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    gap: str | None = None
    """Where spaces separate: the runs of them that stand for the delimiter. No cell can then be empty."""

    def rows(self, lines: Iterable[str]) -> Iterator[tuple[list[str], int]]:
        """Each row, and the line on which it ends."""
        if gap := self.gap and re.compile(self.gap):
            lines = (gap.sub(self.delimiter, line.strip()) + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=bool(gap) or self.delimiter != " ")
        return ((row, reader.line_num) for row in reader)

    def with_prose_whole(self, rows: Grid) -> list[list[str]]:
        """Where spaces separate, the words of a title or a note would otherwise look like a row of names."""
        if not self.gap or not (data := _rows_of_values(rows)):
            return list(map(list, rows))
        usual = usual_length(data)
        first = rows.index(next(row for row in data if len(row) == usual))
        fits = [place for place in range(first) if len(rows[place]) in (usual, usual - 1)]
        is_table = [
            len(row) == usual or place in fits or (place < first and not fits) for place, row in enumerate(rows)
        ]
        return [list(row) if own else [" ".join(row)] for row, own in zip(rows, is_table, strict=True)]

    def sample(self, lines: list[str]) -> Grid:
        rows = (row for row, _ in islice(self.rows(lines), TOP_ROWS))
        return [row for row in rows if filled(row) and not (row[0] == "#" or row[0].startswith("# "))]


_SPACED = Dialect(" ", gap=r"[ \t]+")
_ALIGNED = Dialect("\t", gap=r"[ \t]{2,}|\t")
"""Its cells may hold single spaces."""


def usual_length(rows: Grid) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _rows_of_values(rows: Grid) -> Grid:
    """But for a title, which may have a year in it, and stands above a row of names."""
    data = [row for row in rows if len(row) > 1 and any(map(is_value, row))]
    return data[1:] if len(data) > 1 and data[0] is rows[0] else data


def dialect_of(lines: list[str], delimiter: str | None) -> Dialect:
    """The one that splits the most lines alike. Spaces win only where nothing else does as well."""
    if delimiter == " " and len(set(map(len, Dialect(" ").sample(lines)))) > 1:
        return max(_SPACED, _ALIGNED, key=lambda dialect: _evenly_spaced(dialect.sample(lines)))
    if delimiter:
        return Dialect(delimiter)
    scores = {Dialect(_NO_DELIMITER): 0.0}
    scores |= {dialect: _evenly_split(dialect.sample(lines)) for dialect in map(Dialect, _DELIMITERS)}
    scores |= {dialect: _evenly_spaced(dialect.sample(lines)) for dialect in (_ALIGNED, _SPACED)}
    return max(scores, key=scores.__getitem__)


def _evenly_split(rows: Grid) -> float:
    """How many rows split alike, if the first of those holds names."""
    if not (split := [row for row in rows if len(row) > 1]):
        return 0
    first, usual = split[0], usual_length(split)
    has_values = any(is_value(cell) for row in split for cell in row)
    following = rows[rows.index(first) + 1 :][:1]
    is_title = any(len(row) == 1 and not is_value(row[0]) for row in following)
    is_header = (first is rows[0] or has_values) and not (is_title or any(map(is_value, first)))
    if is_header and any(len(row) == len(first) for row in split[1:]):
        # Rows may end early.
        return sum((len(row) <= len(first) or len(row) == usual) and not is_label(row[0]) for row in split)
    notes = next(k for k, row in enumerate(reversed(rows)) if len(row) > 1 or is_value(row[0]))
    if len(split) * 2 > len(rows) - notes * has_values and (first is rows[0] or not is_all_numbers(first)):
        return sum(len(row) == usual for row in split) * (1 if first is rows[0] and not is_title else _WITHOUT_NAMES)
    return 0


def _evenly_spaced(rows: Grid) -> int:
    """Any text has spaces. So here rows must hold values, and stand under as many names, or one fewer as in R."""
    if not (data := _rows_of_values(rows)):
        return 0
    usual = usual_length(data)
    even = [row for row in data if len(row) == usual]
    has_row_names = len({row[0] for row in even}) == len(even)
    for place, row in enumerate(rows):
        is_names = len(row) > 1 and not any(is_value(cell) or set(cell) & set(_DELIMITERS) for cell in row)
        if is_names and (len(row) == usual or (len(row) == usual - 1 and has_row_names)):
            below = [" ".join(own) for own in rows[place + 1 :] if len(own) == usual and any(map(is_value, own))]
            # Lines such as 1 234 and 12 % are one number each.
            return 1 + len(below) if numbers.is_any_number(pa.array(below, pa.string())).false_count else 0
    return 0
