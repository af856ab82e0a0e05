"""More rows for a table that is stored. They are read as its own were."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from app.files.columns import FORMAT, NUMERIC_TYPES, Read, doubt_of, type_of
from app.files.json_tables import column_as
from app.files.numbers import EXACT_INTEGERS
from app.files.options import AppendOptions, ReadOptions
from models.core.records import Note, Refusal, listing, quoted, validated
from models.core.table import as_numbers, matching_levels

_WIDER = ("integer", "number", "censored")
"""Each can hold the values of those before it."""


def options_like(schema: pa.Schema, blank: set[str], options: ReadOptions) -> AppendOptions:
    """A few rows alone might look like another type, as codes like numbers, or leave their format in doubt."""
    text, number = (
        [old.name for old in schema if type_of(old) in wanted and old.name not in blank]
        for wanted in ({"text", "boolean"}, NUMERIC_TYPES)
    )
    categories = [name for name in options.categories if name not in number]
    formats = {old.name: old.metadata[FORMAT].decode() for old in schema if FORMAT in (old.metadata or {})}
    types = {"text": [*options.text, *text], "number": [*options.number, *number], "categories": categories}
    return validated(AppendOptions, dict(options) | types | {"formats": formats})


def with_code_na(read: Read, as_typed: pa.Table, names: Sequence[str]) -> Read:
    """NA is a value in these columns, which the new rows alone may not show."""
    table = read.table
    for name in set(names) & set(table.column_names):
        cells = pc.if_else(pc.equal(as_typed[name], "NA"), "NA", table[name])
        table = table.set_column(table.column_names.index(name), table.field(name), cells)
    return Read(table, [note for note in read.notes if note.code != "na_in_text"])


def conformed(read: Read, schema: pa.Schema, blank: set[str], levels: Mapping[str, list[str]]) -> Read:
    """The new rows in the old order and spellings, with types that hold both. A `blank` column has no type yet."""
    new, names = read.table, schema.names
    for some, fault in (
        (set(names) - set(new.column_names), "lack"),
        (set(new.column_names) - set(names), "also have"),
    ):
        if some:
            raise Refusal(
                "unknown_column", f"The new rows {fault} {listing(sorted(some))}. The dataset has {listing(names, 20)}."
            )
    fields, columns, notes = [], [], list(read.notes)
    for old in schema:
        own, cells = new.field(old.name), new[old.name]
        if cells.null_count == len(cells):
            own = old
        elif old.name in blank:
            old = own
        elif (type_of(old), type_of(own)) == ("integer", "number") and pc.max(pc.abs(cells)).as_py() >= EXACT_INTEGERS:
            raise Refusal(
                "invalid_value",
                f"The new rows of {quoted(old.name)} have more digits than a number keeps. If they are codes, upload "
                "the dataset again with that column in the option `text`.",
            )
        elif type_of(old) == "boolean":
            truths = as_numbers(column_as(old.name, cells.to_pylist(), "boolean"), old.name)
            own, cells = old, pa.chunked_array([pa.array(truths, from_pandas=True).cast(pa.bool_())])
        elif type_of(old) == "text":
            cells, more = _respelt(old.name, cells, levels[old.name])
            notes += more
        fields.append(_holding_both(old, own))
        columns.append(cells)
    return Read(retyped(pa.table(columns, names), pa.schema(fields)), notes)


def _holding_both(old: pa.Field, new: pa.Field) -> pa.Field:
    kinds, metadata = (type_of(old), type_of(new)), (new.metadata or {}) | (old.metadata or {})
    if set(kinds) <= NUMERIC_TYPES:
        return max(old, new, key=lambda own: _WIDER.index(type_of(own))).with_metadata(metadata)
    if kinds[0] != kinds[1]:
        raise Refusal(
            "invalid_value",
            f"The type of {quoted(old.name)} is {kinds[0]} in the dataset, and {kinds[1]} in the new rows. "
            f"{doubt_of(new) or 'Write them as the earlier rows are.'}",
        )
    return (new if pa.types.is_timestamp(new.type) else old).with_metadata(metadata)


def _respelt(name: str, cells: pa.ChunkedArray, levels: list[str]) -> tuple[pa.ChunkedArray, list[Note]]:
    distinct = pc.unique(cells).drop_null()
    given = distinct.to_pylist()
    meant = [level or own for own, level in zip(given, matching_levels(given, levels), strict=True)]
    if not (changed := [own for own, level in zip(given, meant, strict=True) if own != level]):
        return cells, []
    message = f"In {quoted(name)}, these were spelt as the dataset has them: {listing(changed)}."
    return pc.take(pa.array(meant), pc.index_in(cells, distinct)), [Note(code="spellings_merged", message=message)]


def retyped(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """With types that are as wide, or any type for a column that is blank."""
    columns = [
        pa.nulls(len(cells), about.type) if cells.null_count == len(cells) else cells.cast(about.type, safe=False)
        for cells, about in zip(table.columns, schema, strict=True)
    ]
    return pa.table(columns, schema)
