"""Give each column of cells its type. What can be read two ways is never guessed at."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from app.files import dates, numbers
from app.files.columns import DOUBT, Read
from app.files.options import ReadOptions
from models.core.arrays import BLOCK, in_parallel
from models.core.records import Note, Refusal, listing, quoted
from models.core.spelling import SPELLINGS_OF_TRUTH

_MISSING_IN_TEXT = [
    "na",
    "n/a",
    "n.a.",
    "nan",
    "null",
    "<na>",
    "#n/a",
    "#na",
    "#null!",
    "#div/0!",
    "#value!",
    "#num!",
    "#ref!",
    "\\n",
]
_MISSING = [*_MISSING_IN_TEXT, "none", "nil", "missing", "nat", "-", "--", "\u2013", "\u2014", ".", "..", "?"]
_EXACT_INTEGERS = 2**53


@dataclass
class _Column:
    """`readings` has one entry if the cells are clear, or one for each value of `option`."""

    name: str
    cells: pa.ChunkedArray
    readings: dict[str, pa.ChunkedArray]
    option: str = ""
    doubt: str | None = None
    notes: list[Note] = field(default_factory=list)


def typed_table(
    names: Sequence[str], columns: Sequence[pa.ChunkedArray], options: ReadOptions, *, typed_source: bool = False
) -> Read:
    """In a typed source, such as JSON, a few short codes in quotes are meant as text."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise Refusal(
            "duplicate_column", f"More than one column is called {listing(repeated)}. Give each its own name."
        )
    if not columns or not len(columns[0]):
        raise Refusal("empty_table", "The table has no rows of data.")
    each = in_parallel if len(columns[0]) > BLOCK else map
    found = list(each(lambda k: _read(names[k], columns[k], options, typed_source), range(len(names))))
    values = [_without_sentinels(_settled(column, found, options), options) for column in found]
    fields = [
        pa.field(c.name, v.type, metadata=c.doubt and {DOUBT: c.doubt}) for c, v in zip(found, values, strict=True)
    ]
    return Read(pa.table(values, pa.schema(fields)), [note for column in found for note in column.notes])


def _read(name: str, cells: pa.ChunkedArray, options: ReadOptions, typed_source: bool) -> _Column:
    if typed_source and cells.type == pa.string():
        cells = pc.utf8_trim_whitespace(cells)
    if name in options.text:
        return _as_text(name, cells.cast(pa.string()), options)
    if cells.type != pa.string():
        return _Column(name, cells, {"": _native(name, cells)})
    column = _plain_numbers(name, cells, options) or _by_distinct_cells(name, cells, options)
    reading = next(iter(column.readings.values()))
    if reading.null_count and options.missing is None:
        lost = {word.lower() for word in pc.unique(cells.filter(reading.is_null())).drop_null().to_pylist()}
        if unusual := sorted(lost - {"", *_MISSING_IN_TEXT}):
            message = f"In {quoted(name)}, {listing(unusual)} was read as missing. If it means zero, write 0."
            column.notes.append(Note(code="read_as_missing", message=message))
    if typed_source and reading.type in (pa.bool_(), pa.int64()) and not reading.null_count > cells.null_count:
        if len(pc.unique(reading)) > 20:
            return column
        message = f"{quoted(name)} came in quotes, so it is text, and categorical in a formula."
        column = _as_text(name, cells, options)
        column.notes += [Note(code="quoted_numbers", message=message)] * (reading.type == pa.int64())
    return column


def _native(name: str, values: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = values.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        if not pc.all(pc.less(pc.abs(pc.subtract(pc.year(values), 5000)), 5000), min_count=0).as_py():
            raise Refusal("unreadable_file", f"The column {quoted(name)} has a date outside the years 1 to 9999.")
        return dates.narrowed(values.cast(pa.timestamp("us"), safe=False))
    if pa.types.is_time(kind) or pa.types.is_duration(kind):
        return pa.chunked_array([[cell and str(cell) for cell in values.to_pylist()]], pa.string())
    if pa.types.is_boolean(kind):
        return values
    if (
        pa.types.is_integer(kind)
        and (pc.max(pc.abs(values.cast(pa.float64(), safe=False))).as_py() or 0) >= _EXACT_INTEGERS
    ):
        return values.cast(pa.string())
    if any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)):
        return _narrowed(values.cast(pa.float64(), safe=False))
    raise Refusal(
        "unreadable_file",
        f"The column {quoted(name)} holds {kind}. Cells must be numbers, text, truth values or dates.",
    )


def _narrowed(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Integers if all are whole, and null for NaN."""
    if pc.any(is_nan := pc.is_nan(values)).as_py():
        values = pc.if_else(is_nan, None, values)
    with suppress(pa.ArrowInvalid):
        if values.null_count < len(values):
            values.slice(0, 100).cast(pa.int64())
            if pc.max(pc.abs(values)).as_py() < _EXACT_INTEGERS:
                return values.cast(pa.int64())
    return values


def _without_sentinels(values: pa.ChunkedArray, options: ReadOptions) -> pa.ChunkedArray:
    """A number that stands for missing, such as -999, however the file spells or stores it."""
    spellings = pa.array(options.missing or [], pa.string())
    sentinels = numbers.to_numbers(spellings.filter(numbers.is_number(spellings, ".")), ".")
    if not len(sentinels) or values.type not in (pa.int64(), pa.float64()):
        return values
    return pc.if_else(pc.is_in(values.cast(pa.float64()), sentinels), None, values)


def _blanked(cells: pa.ChunkedArray, spellings: list[str], options: ReadOptions) -> pa.ChunkedArray:
    if options.missing is not None:
        return pc.if_else(pc.is_in(cells, pa.array(["", *options.missing])), None, cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(["", *spellings])), None, cells)


def _plain_numbers(name: str, cells: pa.ChunkedArray, options: ReadOptions) -> _Column | None:
    """The quick way, for the usual column that is numbers with a decimal point and nothing else."""
    if options.decimal == ",":
        return None
    try:
        _blanked(head := cells.slice(0, 1000), _MISSING, options).cast(pa.float64())
        try:
            values = (cells if options.missing is None else _blanked(cells, [], options)).cast(pa.float64())
        except pa.ArrowInvalid:
            values = _blanked(cells, _MISSING, options).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if pc.any(pc.match_substring_regex(head, r"^0\d")).as_py():
        return None
    values = _narrowed(values)
    # A point that cannot be a thousands separator settles the decimal mark.
    if pc.any(pc.match_substring_regex(head, r"\.(\d{0,2}|\d{4,})($|[eE])|^-?(0|\d{4,})?\.\d")).as_py():
        return _Column(name, cells, {".": values}, "decimal")
    if values.type == pa.int64() and not pc.any(pc.match_substring_regex(cells, r"^0\d|\.")).as_py():
        return _Column(name, cells, {"": values})
    return None


def _by_distinct_cells(name: str, cells: pa.ChunkedArray, options: ReadOptions) -> _Column:
    present = _blanked(cells, _MISSING, options)
    distinct = pc.unique(present).drop_null()
    if not len(distinct):
        return _Column(name, cells, {"": present.cast(pa.float64())})
    places = pc.index_in(present, distinct)

    def column(option: str, readings: dict[str, pa.Array]) -> _Column:
        if len(readings) == 2 and next(iter(readings.values())).equals(list(readings.values())[1]):
            option, readings = "", {"": next(iter(readings.values()))}
        return _Column(name, cells, {key: values.take(places) for key, values in readings.items()}, option)

    def doubted(readable: pa.Array, what: str) -> _Column | None:
        by_row = readable.take(places)
        if pc.mean(by_row.cast(pa.int8())).as_py() <= 0.5 and readable.true_count <= max(10, readable.false_count):
            return None
        row = pc.index(by_row, False).as_py()
        doubt = (
            f"Row {row + 1} holds {quoted(cells[row].as_py())} among {what}. Correct it, or upload "
            "with `missing` set to it."
        )
        return _as_text(name, cells, options, doubt)

    if len(distinct) < 20 and (truths := _truths(distinct)) is not None:
        return column("", {"": truths})
    bare = numbers.undressed(distinct)
    readable = {mark: numbers.is_number(bare, mark) for mark in numbers.MARKS if options.decimal in (None, mark)}
    if marks := [mark for mark, each in readable.items() if each.false_count == 0]:
        if _are_codes(distinct):
            return _as_text(name, cells, options)
        percent = pc.ends_with(bare, "%")
        if percent.true_count and percent.false_count:
            return (
                doubted(percent, "percentages")
                or doubted(pc.invert(percent), "plain numbers")
                or _as_text(name, cells, options, "Some are percentages, and some are not.")
            )
        return column("decimal", {mark: _narrowed(numbers.to_numbers(bare, mark)) for mark in marks})
    likeliest = max(readable.values(), key=lambda each: each.true_count)
    if mostly_numbers := doubted(likeliest, "numbers"):
        return mostly_numbers
    if dates.looks_like_date(distinct).true_count * 2 > len(distinct) - 1:
        times = {
            order: dates.to_dates(distinct, order) for order in dates.ORDERS if options.date_order in (None, order)
        }
        if whole := {order: dates.narrowed(each) for order, each in times.items() if not each.null_count}:
            found = column("date_order", whole)
            if not pc.any(pc.match_substring_regex(distinct, r"\d{4}")).as_py():
                message = f"The two-digit years in {quoted(name)} were read as 1969 to 2068."
                found.notes.append(Note(code="two_digit_years", message=message))
            return found
        if mostly_dates := doubted(min(times.values(), key=lambda each: each.null_count).is_valid(), "dates"):
            return mostly_dates
        return _as_text(
            name, cells, options, "It looks like dates, in a form that is unclear. Write them as 2020-03-23."
        )
    return _as_text(name, cells, options)


def _truths(distinct: pa.Array) -> pa.Array | None:
    words = [cell.lower() for cell in distinct.to_pylist()]
    truths = [SPELLINGS_OF_TRUTH.get(word) for word in words]
    only_initials = all(len(word) == 1 for word in words)  # A column of F alone is more likely a sex.
    if None in truths or set(words) <= {"0", "1"} or (only_initials and len(set(truths)) < 2):
        return None
    return pa.array(truths)


def _are_codes(distinct: pa.Array) -> bool:
    """Digits that a number would not keep: leading zeros, or more than floating point holds."""
    only_digits = pc.match_substring_regex(distinct, r"^\d+(\.\d{1,2})?$").false_count == 0
    return bool(only_digits and pc.match_substring_regex(distinct, r"^0\d|^\d{17}|^9\d{15}").true_count)


def _as_text(name: str, cells: pa.ChunkedArray, options: ReadOptions, doubt: str | None = None) -> _Column:
    values, notes = _blanked(cells, _MISSING_IN_TEXT, options), []
    if options.missing is None and pc.any(is_na := pc.equal(cells, "NA")).as_py():
        others = pc.unique(values).drop_null()
        # Among other short codes in capitals, NA is Namibia or North America.
        if is_code := len(others) and pc.match_substring_regex(others, "^[A-Z]{2,5}$").false_count == 0:
            values = pc.if_else(is_na, cells, values)
        how = (
            "a code, like its neighbours. If it means missing, upload with missing=NA"
            if is_code
            else "missing. If it is a value, upload with an empty `missing`"
        )
        notes.append(Note(code="na_in_text", message=f"In {quoted(name)}, NA was read as {how}."))
    return _Column(name, cells, {"": values}, doubt=doubt, notes=notes)


def _settled(column: _Column, table: Sequence[_Column], options: ReadOptions) -> pa.ChunkedArray:
    """A column that reads two ways follows the columns that read only one."""
    if len(column.readings) == 1:
        return next(iter(column.readings.values()))
    shown = {
        key for other in table if other.option == column.option and len(other.readings) == 1 for key in other.readings
    }
    one, other = column.readings.values()
    example = column.cells[pc.index(pc.not_equal(one, other), True).as_py()].as_py()
    if "." in example and (len(shown) == 2 or (not shown and options.delimiter != ";")):
        shown = {"."}
    if len(shown) == 1:
        return column.readings[shown.pop()]
    choices = " or ".join(f"{column.option}={key}" for key in column.readings)
    raise Refusal(
        "ambiguous_format",
        f"In the column {quoted(column.name)}, {quoted(example)} can be read in two ways. "
        f"Say which with the option `{column.option}`: {choices}",
    )
