"""The spellings of a missing value."""

import pyarrow as pa
import pyarrow.compute as pc

from app.files import numbers
from app.files.options import ReadOptions
from models.core.records import Note, listing, quoted

_SPREADSHEET_ERRORS = ["#n/a", "#na", "#null!", "#div/0!", "#value!", "#num!", "#ref!"]
IN_TEXT = ["na", "n/a", "n.a.", "nan", "null", "<na>", "\\n", *_SPREADSHEET_ERRORS]
AMONG_VALUES = [*IN_TEXT, "none", "nil", "missing", "nat", "-", "--", "\u2013", "\u2014", ".", "..", "?"]


def blanked(cells: pa.ChunkedArray, spellings: list[str], options: ReadOptions) -> pa.ChunkedArray:
    if options.missing is not None:
        return pc.if_else(pc.is_in(cells, pa.array(["", *options.missing])), None, cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(["", *spellings])), None, cells)


def without_sentinels(values: pa.ChunkedArray, options: ReadOptions) -> pa.ChunkedArray:
    """A number that stands for missing, such as -999, however the file spells or stores it."""
    spellings = pa.array(options.missing or [], pa.string())
    sentinels = numbers.to_numbers(spellings.filter(numbers.is_number(spellings, ".")), ".")
    if not len(sentinels) or values.type not in (pa.int64(), pa.float64()):
        return values
    return pc.if_else(pc.is_in(values.cast(pa.float64()), sentinels), None, values)


def notes_on_unusual(name: str, cells: pa.ChunkedArray, values: pa.ChunkedArray, options: ReadOptions) -> list[Note]:
    if not values.null_count or options.missing is not None:
        return []
    lost = {word.lower() for word in pc.unique(cells.filter(values.is_null())).drop_null().to_pylist()}
    unusual = sorted(lost - {"", *IN_TEXT})
    message = f"In {quoted(name)}, {listing(unusual)} was read as missing. If it means zero, write 0."
    return [Note(code="read_as_missing", message=message)] if unusual else []
