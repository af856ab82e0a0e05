"""Settle a column that reads two ways, such as 1,234 or 03/04/2020, or else refuse it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from app.files.options import ReadOptions
from models.core.records import Note, Refusal, quoted

_MEASURED = r"^[-+(]|[%$€£¥₹]|[.,]0$|^0[.,]\d\d|\d[., ']\d{3}[.,]\d"
"""What a list of codes such as 1,2, or a section such as 1.2, never looks like."""
MOST_CODES = 20
"""With more distinct values than this, a column is no set of codes."""
_ROWS_OF_EVIDENCE = 10_000


@dataclass
class Readings:
    """One column. `values` has one entry if its cells are clear, or one for each value of `option`."""

    name: str
    cells: pa.ChunkedArray
    values: dict[str, pa.ChunkedArray]
    option: str = ""
    metadata: dict[bytes, str] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    @property
    def first(self) -> pa.ChunkedArray:
        return next(iter(self.values.values()))

    @cached_property
    def is_firm(self) -> bool:
        """Whether a clear column is surely what it was read as, and so says something of the others."""
        if self.option != "decimal":
            return True
        distinct = pc.unique(self.cells.slice(0, _ROWS_OF_EVIDENCE))
        with_mark = distinct.filter(pc.match_substring_regex(distinct, "[.,]"))
        return len(with_mark) > MOST_CODES or bool(pc.match_substring_regex(with_mark, _MEASURED).true_count)


def settled(column: Readings, table: Sequence[Readings], options: ReadOptions) -> tuple[str, list[Note]]:
    """The key of the reading to use."""
    if len(column.values) == 1:
        return next(iter(column.values)), _notes_on_commas(column, options)
    clear = [other for other in table if other.option == column.option and len(other.values) == 1]
    example = column.cells[pc.index(pc.not_equal(*column.values.values()), True).as_py()].as_py()
    earlier = options.earlier_format(column.name)
    shown = {key: "the earlier rows" for key in column.values if key == earlier}
    if column.option == "decimal":
        # A file with commas between its cells has points in its numbers, whatever a quoted cell may suggest.
        clear = [other for other in clear if "." in other.values or options.delimiter != ","]
        if shown and options.delimiter == ",":
            shown["."] = "its delimiter"
        if not shown and options.delimiter != ";" and not any("," in other.values for other in clear):
            if "." in example:
                return ".", []
        else:
            clear = [other for other in clear if other.is_firm]
    shown |= {key: quoted(other.name) for other in clear for key in other.values}
    if len(shown) != 1:
        choices = " or ".join(f"{column.option}={key}" for key in column.values)
        raise Refusal(
            "ambiguous_format",
            f"In the column {quoted(column.name)}, {quoted(example)} can be read in two ways. "
            f"Say which with the option `{column.option}`: {choices}",
        )
    key, witness = shown.popitem()
    message = (
        f"In {quoted(column.name)}, {quoted(example)} can be read in two ways. It was read with "
        f"`{column.option}={key}`, like {witness}. If that is wrong, set the option."
    )
    return key, [Note(code="format_assumed", message=message)]


def _notes_on_commas(column: Readings, options: ReadOptions) -> list[Note]:
    if "," not in column.values or options.decimal or options.delimiter != "," or column.is_firm:
        return []
    message = (
        f"The commas in {quoted(column.name)} were read as decimal marks. If its cells are lists, name the "
        "column in the option `text`."
    )
    return [Note(code="format_assumed", message=message)]
