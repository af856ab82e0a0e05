"""Tables as the statistics sees them: numbers with NaN for missing, or coded categories."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from math import isfinite

import numpy as np

from models.core.arrays import Array, Integers, Mask, Rows, first_rows
from models.core.records import Refusal, in_rows, listing, quoted
from models.core.spelling import SPELLINGS_OF_TRUTH, are_truths, meanings, tidied

TRUTH = ("false", "true")
MARKS = ("", "<", "<=", ">", ">=")
"""What may stand before a number, to make it a limit."""


@dataclass(frozen=True)
class Categorical:
    codes: Integers
    """Positions in `levels`, and -1 for missing."""
    levels: tuple[str, ...]
    doubt: str | None = None
    """Why this text may be a column of numbers or dates that could not be read."""
    from_numbers: bool = False
    """Whether the levels name numbers, which have lost any zeros that were typed at their ends."""

    def __getitem__(self, rows: Rows) -> "Categorical":
        return replace(self, codes=self.codes[rows])

    def __len__(self) -> int:
        return len(self.codes)


@dataclass(frozen=True, kw_only=True)
class Censored(Categorical):
    """Numbers among which some are limits, such as <0.5. Only a response reads them so: elsewhere they are text."""

    numbers: Array
    marks: Integers
    """For each level, its number, and the position in `MARKS` of what stands before that."""

    @property
    def values(self) -> Array:
        return np.where(self.codes < 0, np.nan, self.numbers[self.codes])

    def marked(self, *marks: str) -> Mask:
        return (self.codes >= 0) & np.isin(self.marks, [MARKS.index(mark) for mark in marks])[self.codes]


Column = Array | Categorical


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, Column]
    rows: Integers
    """Each row's 1-based position in its dataset."""
    names: tuple[str, ...]
    """Every column of the dataset, of which `columns` may hold only those in use."""
    dates: Mapping[str, Array] = field(default_factory=dict)
    """Its columns of dates, in days, whether in use or not. One may show that the rows are a series."""
    merged: Collection[str] = ()
    """Its columns in which a workbook's merged cell gave one value to several rows."""

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> "Table":
        return cls.numbered(columns, len(next(iter(columns.values()))), tuple(columns))

    @classmethod
    def numbered(cls, columns: Mapping[str, Column], count: int, names: tuple[str, ...]) -> "Table":
        return cls(columns, np.arange(1, count + 1), names)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Column:
        require_columns([name], self.columns)
        return self.columns[name]

    def take(self, rows: Rows) -> "Table":
        columns = {name: column[rows] for name, column in self.columns.items()}
        dates = {name: days[rows] for name, days in self.dates.items()}
        return Table(columns, self.rows[rows], self.names, dates, self.merged)

    def distinct(self, names: Sequence[str]) -> tuple[Integers, Integers]:
        """The first row of each combination of these columns' values, and each row's place among those."""
        codes: Integers = np.zeros(len(self), dtype=np.intp)
        for k, column in enumerate(map(self.__getitem__, names)):
            values, own = np.unique(
                column.codes if isinstance(column, Categorical) else np.asarray(column), return_inverse=True
            )
            codes = np.unique(codes * len(values) + own, return_inverse=True)[1] if k else own
        return first_rows(codes), codes

    def with_column(self, name: str, column: Column) -> "Table":
        return replace(self, columns={**self.columns, name: column})

    def numbers(self, name: str) -> Array:
        return as_numbers(self[name], name)

    def incomplete(self, names: Iterable[str]) -> Mask:
        """The rows with a missing value in any of these columns. Refuses an infinite value."""
        found = np.zeros(len(self), dtype=bool)
        for name in names:
            column = self[name]
            column = column.values if isinstance(column, Censored) else column
            if isinstance(column, Categorical):
                found |= column.codes < 0
            elif not isfinite(column @ column):
                found |= np.isnan(column)
                if (wrong := np.abs(column) > 1e150).any():
                    raise Refusal(
                        "not_finite",
                        f"{quoted(name)} is infinite, or beyond 1e150, in {in_rows(self.rows[wrong])}. "
                        "Correct it, or leave it blank.",
                    )
        return found


def require_columns(wanted: Iterable[str], present: Collection[str]) -> None:
    for name in wanted:
        if name not in present:
            close = get_close_matches(name[:100], present, n=1)
            hint = f"Did you mean {quoted(close[0])}? " if close else ""
            raise Refusal(
                "unknown_column",
                f"There is no column {quoted(name)}. {hint}The table has {listing(present, 20) or 'none'}.",
            )


def require_inputs(wanted: Collection[str], present: Collection[str]) -> None:
    """For new rows. The model's names are settled, so a near miss is the table's mistake."""
    for name in wanted:
        if name not in present:
            close = get_close_matches(name[:100], set(present).difference(wanted), n=1)
            remedy = f"If {quoted(close[0])} is that column, rename it" if close else "Add it"
            raise Refusal(
                "unknown_column",
                f"The model needs the column {quoted(name)}. {remedy}. The table has {listing(present, 20) or 'none'}.",
            )


def as_numbers(column: Column, label: str) -> Array:
    if not isinstance(column, Categorical):
        return column
    if column.levels == TRUTH or not column.levels:
        return np.where(column.codes < 0, np.nan, column.codes)
    cause = column.doubt or f"It holds text: {listing(column.levels, 3)}."
    raise Refusal("not_numeric", f"The column {quoted(label)} must hold numbers. {cause}")


def as_categorical(column: Column) -> Categorical:
    """Numbers become levels in numeric order."""
    if isinstance(column, Categorical):
        return column
    values, codes = np.unique(column, return_inverse=True)
    levels = tuple(level_name(value) for value in values[~np.isnan(values)].tolist())
    return Categorical(np.where(np.isnan(column), -1, codes), levels, from_numbers=True)


def matching_level(value: str | float | bool, levels: Sequence[str]) -> str | None:
    return matching_levels([level_name(value)], levels)[0]


def matching_levels(names: Sequence[str], levels: Sequence[str], *, from_numbers: bool = False) -> list[str | None]:
    """The level that a user means by each name: that very one, or the only one that is another spelling of it."""
    known = set(levels)
    if from_numbers:
        _refuse_twins(known.intersection(names), levels)
    if known.issuperset(names):
        return list(names)
    alike, truths = defaultdict(list), defaultdict(list)
    for level in levels:
        alike[tidied(level).lower()].append(level)
        if level.lower() in SPELLINGS_OF_TRUTH:
            truths[SPELLINGS_OF_TRUTH[level.lower()]].append(level)
    are_all_truths = are_truths(levels)

    def respelt(name: str) -> str | None:
        rivals = alike.get(tidied(name).lower(), [])
        own, *others = meanings([name, *rivals])
        found = [level for level in rivals if tidied(level) == tidied(name)]
        found = found or [level for level, meaning in zip(rivals, others, strict=True) if meaning == own]
        if not found and name.lower() in SPELLINGS_OF_TRUTH and (are_all_truths or name in TRUTH):
            found = truths[SPELLINGS_OF_TRUTH[name.lower()]]
        return found[0] if len(found) == 1 else None

    return [name if name in known else respelt(name) for name in names]


def _refuse_twins(numbers: set[str], levels: Sequence[str]) -> None:
    for level in levels:
        if (
            level.endswith("0")
            and "." in level
            and "e" not in level
            and (bare := level.rstrip("0").rstrip(".")) in numbers
        ):
            raise Refusal(
                "ambiguous_format",
                f"The new rows have the number {bare}, and the fit has both {quoted(bare)} and {quoted(level)} as "
                "levels. Send it in quotes, or upload with its column in the option `text`.",
            )


def level_name(value: str | float | bool) -> str:
    if isinstance(value, bool):
        return TRUTH[value]
    return value if isinstance(value, str) else repr(float(value) + 0.0).removesuffix(".0")
