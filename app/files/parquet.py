"""Parquet files."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from app.files.columns import ORDER, Read
from app.files.inference import typed_table
from app.files.limits import check_size, check_unpacked
from app.files.native import not_cells
from app.files.options import ReadOptions
from app.settings import Settings


def read_parquet(path: Path, options: ReadOptions, settings: Settings) -> Read:
    try:
        about = pyarrow.parquet.read_metadata(path)
        check_size(about.num_rows, about.num_columns, settings)
        check_unpacked(sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups)), settings)
        for field in about.schema.to_arrow_schema():
            if pa.types.is_nested(field.type):  # A few bytes can spell a list of any length.
                raise not_cells(field.name, field.type)
        # Text stays a dictionary until its full size is known: one long value may stand in every row.
        # In nanoseconds, Arrow's default, a date after 2262 wraps round.
        table = pyarrow.parquet.ParquetFile(
            path, read_dictionary=range(about.num_columns), coerce_int96_timestamp_unit="us"
        ).read()
    except OSError as error:  # Arrow's word for a damaged footer or page.
        raise pa.ArrowInvalid(str(error)) from None
    table.validate(full=True)
    table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
    check_unpacked(sum(_text_bytes(chunk) for column in table.columns for chunk in column.chunks), settings)
    options = options.model_copy(update={"text": [*options.text, *options.categories]})
    read = typed_table(table.column_names, [_plain(column) for column in table.columns], options, typed_source=True)
    fields = [
        _in_order(about, cells) if about.name in options.categories and pa.types.is_dictionary(cells.type) else about
        for about, cells in zip(read.table.schema, table.columns, strict=True)
    ]
    return Read(pa.table(read.table.columns, pa.schema(fields)), read.notes)


def _in_order(about: pa.Field, cells: pa.ChunkedArray) -> pa.Field:
    levels = pc.unique(pa.chunked_array(chunk.dictionary.cast(pa.string()) for chunk in cells.chunks))
    return about.with_metadata({ORDER: json.dumps(pc.utf8_trim_whitespace(levels).to_pylist())})


def _text_bytes(chunk: pa.Array) -> int:
    if not pa.types.is_dictionary(chunk.type) or pa.types.is_primitive(chunk.type.value_type):
        return 0
    return int(pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices), min_count=0).as_py())


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
    return column.cast(pa.string()) if column.type in (pa.large_string(), pa.string_view()) else column
