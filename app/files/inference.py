"""Give each column of cells its type. What can be read two ways is never guessed at."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from app.files import censored, dates, missing, numbers
from app.files.ambiguity import MOST_CODES, Readings, settled
from app.files.columns import CENSORED, DOUBT, FORMAT, Read
from app.files.native import duration_note, native_values
from app.files.options import ReadOptions
from app.files.text import read_text
from models.core.arrays import BLOCK, in_parallel
from models.core.records import Note, Refusal, listing, quoted
from models.core.spelling import SPELLINGS_OF_TRUTH, are_truths

_MANY = 10
"""More distinct values than this show what a column was meant to hold, however many rows hold something else."""
_PADDED = r"^-?0\d"


def typed_table(
    names: Sequence[str], columns: Sequence[pa.ChunkedArray], options: ReadOptions, *, typed_source: bool = False
) -> Read:
    """In a typed source, such as JSON, a few short codes in quotes are meant as text."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise Refusal(
            "duplicate_column", f"More than one column is called {listing(repeated)}. Give each its own name."
        )
    if not columns or not len(columns[0]):
        raise no_rows()
    each = in_parallel if len(columns[0]) > BLOCK else map
    found = list(each(lambda k: _read(names[k], columns[k], options, typed_source), range(len(names))))
    fields, arrays, notes = [], [], []
    for column in found:
        key, more_notes = settled(column, found, options)
        values = column.values[key]
        metadata = column.metadata | ({} if key in ("", ".") else {FORMAT: key})
        arrays.append(missing.without_sentinels(values, options))
        fields.append(pa.field(column.name, values.type, metadata=metadata or None))
        notes += column.notes + more_notes
    return Read(pa.table(arrays, pa.schema(fields)), notes)


def no_rows() -> Refusal:
    return Refusal("empty_table", "The table has no rows of data.")


def _read(name: str, cells: pa.ChunkedArray, options: ReadOptions, typed_source: bool) -> Readings:
    if cells.type != pa.string():
        values = native_values(name, cells, as_numbers=name in options.number)
        is_numbers = values.type in (pa.int64(), pa.float64())
        if name not in options.text and (is_numbers or name not in options.number):
            return Readings(name, cells, {"": values}, notes=[duration_note(name)] * pa.types.is_duration(cells.type))
        is_converted = pa.types.is_duration(cells.type) or pa.types.is_time(cells.type)
        cells = (values if is_converted else cells).cast(pa.string())
    own = _Cells(name, pc.utf8_trim_whitespace(cells) if typed_source else cells, options)
    if name in options.text:
        return own.as_text()
    column = own.plain_numbers() or own.by_distinct_cells()
    values = column.first
    column.notes += missing.notes_on_unusual(name, own.cells, values, options)
    may_be_codes = typed_source and name not in options.number and values.type in (pa.bool_(), pa.int64())
    if may_be_codes and values.null_count == cells.null_count and len(pc.unique(values)) <= MOST_CODES:
        message = f"{quoted(name)} came in quotes, so it is text, and categorical in a formula."
        column = own.as_text()
        column.notes += [Note(code="quoted_numbers", message=message)] * (values.type == pa.int64())
    return column


@dataclass(frozen=True)
class _Cells:
    """A column of text, and the ways to read it."""

    name: str
    cells: pa.ChunkedArray
    options: ReadOptions

    @property
    def must_be_numbers(self) -> bool:
        return self.name in self.options.number

    @cached_property
    def present(self) -> pa.ChunkedArray:
        return missing.blanked(self.cells, missing.AMONG_VALUES, self.options)

    @cached_property
    def distinct(self) -> pa.Array:
        return pc.unique(self.present).drop_null()

    @cached_property
    def places(self) -> pa.ChunkedArray:
        return pc.index_in(self.present, self.distinct)

    def plain_numbers(self) -> Readings | None:
        """The quick way, for the usual column that is numbers with a decimal point and nothing else."""
        cells, options = self.cells, self.options
        if options.decimal == ",":
            return None
        try:
            missing.blanked(head := cells.slice(0, 1000), missing.AMONG_VALUES, options).cast(pa.float64())
            try:
                values = (cells if options.missing is None else self.present).cast(pa.float64())
            except pa.ArrowInvalid:
                values = self.present.cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        if _any(head, _PADDED):
            return None
        values = numbers.narrowed(values)
        # A point that cannot be a thousands separator settles the decimal mark.
        if _any(head, r"\.(\d{0,2}|\d{4,})($|[eE])|^-?(0|\d{4,})?\.\d") and not _any(head, r"^-?\d{16}"):
            return Readings(self.name, cells, {".": values}, "decimal")
        if values.type == pa.int64() and not _any(cells, r"^0\d|\."):
            return Readings(self.name, cells, {"": values})
        return None

    def by_distinct_cells(self) -> Readings:
        if not len(self.distinct):
            return Readings(self.name, self.cells, {"": self.present.cast(pa.float64())})
        return self._truths() or self._numbers() or self._dates() or self.as_text()

    def as_text(self, doubt: str | None = None) -> Readings:
        if self.must_be_numbers:
            raise Refusal("not_numeric", f"The column {quoted(self.name)} is to hold numbers. {doubt}")
        values, notes = read_text(self.name, self.cells, self.options)
        return Readings(self.name, self.cells, {"": values}, metadata={DOUBT: doubt} if doubt else {}, notes=notes)

    def _spread(self, option: str, readings: dict[str, pa.Array]) -> Readings:
        """From readings of the distinct cells to those of the rows."""
        first, *others = readings.values()
        if others and first.equals(others[0]):
            option, readings = "", {"": first}
        return Readings(self.name, self.cells, {key: own.take(self.places) for key, own in readings.items()}, option)

    def _doubted(self, readable: pa.Array, what: str) -> Readings | None:
        """Text that names its first stray cell, if the rest show what was meant."""
        if not readable.true_count and not self.must_be_numbers:
            return None
        by_row = readable.take(self.places)
        is_mostly = pc.mean(by_row.cast(pa.int8())).as_py() > 0.5
        if not (is_mostly or readable.true_count > max(_MANY, readable.false_count) or self.must_be_numbers):
            return None
        row = pc.index(by_row, False).as_py()
        remedy = (
            "If it is beyond a limit, write the limit, as in <0.5. Leaving such rows out would bias a fit."
            if what == "numbers" and _any(self.cells.slice(row, 1), censored.NO_LIMIT_GIVEN)
            else "Correct it, or upload with `missing` set to it."
        )
        return self.as_text(f"Row {row + 1} holds {quoted(self.cells[row].as_py())} among {what}. {remedy}")

    def _truths(self) -> Readings | None:
        if self.must_be_numbers or len(self.distinct) >= MOST_CODES:
            return None
        words = [cell.lower() for cell in self.distinct.to_pylist()]
        if not are_truths(words) or set(words) <= {"0", "1"}:
            return None
        truths = [SPELLINGS_OF_TRUTH[word] for word in words]
        if len(set(truths)) < 2 and any(len(word) == 1 for word in words):  # F alone is more likely a sex.
            return None
        return self._spread("", {"": pa.array(truths)})

    def _numbers(self) -> Readings | None:
        # Most text has a letter too many, which is far quicker to see than to undress it.
        if not self.must_be_numbers and not _any(self.distinct, r"(?i)^(\PL*(e\PL+)?|.?inf(inity)?)$"):
            return None
        limits, typed = censored.split(self.distinct)
        is_limit, bare = pc.not_equal(limits, ""), numbers.undressed(typed)
        if not (is_limit.false_count or is_limit.true_count > _MANY or self.must_be_numbers):
            return None  # Bands, such as <65 and ≥65.
        readable = {m: numbers.is_number(bare, m) for m in numbers.MARKS if self.options.decimal in (None, m)}
        if not (marks := [mark for mark, each in readable.items() if not each.false_count]):
            return self._doubted(max(readable.values(), key=lambda each: each.true_count), "numbers")
        if other := self._in_several_units(typed, bare) or self._codes():
            return other
        values = {mark: numbers.to_numbers(bare, mark) for mark in marks}
        if is_limit.true_count:
            return self._censored(limits, values)
        column = self._spread("decimal", {mark: numbers.narrowed(own) for mark, own in values.items()})
        if not self.must_be_numbers and _any(self.distinct, _PADDED):
            message = (
                f"{quoted(self.name)} has leading zeros, and was read as numbers. If it holds codes, name it in "
                "the option `text`."
            )
            column.notes.append(Note(code="padded_numbers", message=message))
        return column

    def _in_several_units(self, typed: pa.Array, bare: pa.Array) -> Readings | None:
        if len(signs := numbers.currencies(typed)) > 1:
            return self.as_text(f"It has amounts in {listing(signs)}. Convert them to one currency.")
        percent = pc.ends_with(bare, "%")
        if not (percent.true_count and percent.false_count):
            return None
        return (
            self._doubted(percent, "percentages")
            or self._doubted(pc.invert(percent), "plain numbers")
            or self.as_text("Some are percentages, and some are not.")
        )

    def _codes(self) -> Readings | None:
        """Digits that a number would not keep: too many of them, or leading zeros where nothing was measured."""
        distinct = self.distinct
        if self.must_be_numbers or pc.match_substring_regex(distinct, r"^-?\d+(\.\d{1,2})?$").false_count:
            return None
        # Measurements have a point, and no zero that one of them keeps and another drops, as 250.10 and 001.1 do.
        are_measured = _any(distinct, r"\.") and not (_any(distinct, r"\.\d0$") and _any(distinct, r"\.\d$"))
        if not _any(distinct, r"^-?(\d{17}|9\d{15})") and (are_measured or not _any(distinct, r"^0\d")):
            return None
        column = self.as_text()
        message = (
            f"{quoted(self.name)} has leading zeros or very many digits, and was read as codes. If it holds "
            "amounts, name it in the option `number`."
        )
        column.notes.append(Note(code="digits_as_text", message=message))
        return column

    def _censored(self, limits: pa.Array, values: dict[str, pa.Array]) -> Readings:
        known = {mark: missing.without_sentinels(own, self.options) for mark, own in values.items()}
        column = self._spread("decimal", {mark: censored.joined(limits, own) for mark, own in known.items()})
        column.metadata = {CENSORED: "", DOUBT: censored.doubt(self.present)}
        message = f"{quoted(self.name)} has cells with < or >. As a response, it is fitted with those rows censored."
        column.notes.append(Note(code="censored_cells", message=message))
        return column

    def _dates(self) -> Readings | None:
        distinct, wanted = self.distinct, self.options.date_order
        if dates.looks_like_date(distinct).true_count * 2 < len(distinct):
            return None
        times = {order: dates.to_dates(distinct, order) for order in dates.ORDERS if wanted in (None, order)}
        if not (whole := {order: dates.narrowed(each) for order, each in times.items() if not each.null_count}):
            likeliest = min(times.values(), key=lambda each: each.null_count)
            return self._doubted(likeliest.is_valid(), "dates") or self.as_text(
                "It looks like dates, in a form that is unclear. Write them as 2020-03-23."
            )
        column = self._spread("date_order", whole)
        if not _any(distinct, r"\d{4}"):
            message = f"The two-digit years in {quoted(self.name)} were read as 1969 to 2068."
            column.notes.append(Note(code="two_digit_years", message=message))
        return column


def _any(cells: pa.Array | pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())
