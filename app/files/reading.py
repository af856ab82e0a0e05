"""From an uploaded file of any supported kind to a typed table."""

import codecs
import csv
import gzip
import json
import re
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
import pyarrow.parquet
from pydantic import Field
from python_calamine import CalamineError, CalamineWorkbook

from app.files.columns import Read
from app.files.delimited import read_delimited
from app.files.grid import TOP_ROWS, find_header, table_under
from app.files.inference import typed_table
from app.files.json_tables import JsonTable, arrow_cells, cell_text
from app.files.limits import check_size
from app.files.options import ReadOptions
from app.problems import too_large
from app.settings import Settings
from models.records import Note, Refusal, listing, quoted, validated

_NOT_SPACE = re.compile(r"\S")


class JsonDataset(JsonTable):
    name: str | None = Field(default=None, max_length=200)


def read_file(path: Path, options: ReadOptions, settings: Settings) -> tuple[Read, str | None]:
    """The table, and the name that a JSON body gives it. The first bytes tell the format."""
    try:
        "".encode(options.encoding)
    except (LookupError, ValueError):
        raise Refusal("unknown_encoding", f"There is no text encoding {quoted(options.encoding)}.") from None
    try:
        if _head(path).startswith(b"\x1f\x8b"):
            path = _unzipped(path, settings)
        head = _head(path)
        if head.startswith(b"PAR1"):
            return _read_parquet(path, options, settings), None
        if head.startswith(b"PK\x03\x04"):
            return _read_workbook(path, options, settings), None
        if head.startswith(b"\xd0\xcf\x11\xe0"):
            raise Refusal("unreadable_file", "This is an old or encrypted Excel file. Save it as xlsx or CSV.")
        start = "".join(codecs.decode(head, options.encoding, "ignore").lstrip("\ufeff").split())
        if start.startswith(("{", "[{", "[[", "[]")):
            return _read_json(path, options, settings)
        return read_delimited(path, options, settings), None
    except UnicodeError:
        raise Refusal(
            "wrong_encoding",
            f"The file is not {options.encoding.upper()} text. Text is read as UTF-8 unless the option "
            "`encoding` names another, such as encoding=windows-1252 or encoding=utf-16.",
        ) from None
    except (pa.ArrowException, CalamineError, BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, csv.Error) as error:
        raise Refusal("unreadable_file", f"The file cannot be read: {quoted(str(error))}.") from None


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


def _unzipped(path: Path, settings: Settings) -> Path:
    plain = path.with_name("unzipped")
    with gzip.open(path) as source, plain.open("wb") as target:
        while piece := source.read(2**20):
            target.write(piece)
            _check_unpacked(target.tell(), settings)
    return plain


def _check_unpacked(size: int, settings: Settings) -> None:
    if size > settings.max_upload_bytes:
        raise too_large("bytes in a file, unpacked", settings.max_upload_bytes, "max_upload_bytes", "body_too_large")


def _read_parquet(path: Path, options: ReadOptions, settings: Settings) -> Read:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            about = file.metadata
            check_size(about.num_rows, about.num_columns, settings)
            _check_unpacked(sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups)), settings)
            table = file.read()
    except OSError as error:  # Arrow's word for a damaged footer or page.
        raise pa.ArrowInvalid(str(error)) from None
    table.validate(full=True)
    table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
    columns = [c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in table.columns]
    columns = [c.cast(pa.string()) if c.type in (pa.large_string(), pa.string_view()) else c for c in columns]
    return typed_table(table.column_names, columns, options, typed_source=True)


def _read_workbook(path: Path, options: ReadOptions, settings: Settings) -> Read:
    with ZipFile(path) as archive:
        _check_unpacked(sum(entry.file_size for entry in archive.infolist()), settings)
    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    names = workbook.sheet_names
    numbered = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    if options.sheet is not None and options.sheet not in numbered:
        raise Refusal("unknown_sheet", f"There is no sheet {quoted(options.sheet)}. The workbook has {listing(names)}.")
    sheets = map(workbook.get_sheet_by_name, names if options.sheet is None else [numbered[options.sheet]])
    with_rows = [sheet for sheet in sheets if sheet.height > 1]
    if not with_rows:
        raise Refusal("empty_table", "The workbook has no table in it.")
    sheet = next((sheet for sheet in with_rows if sheet.width > 1), with_rows[0])
    check_size(sheet.height - 1, sheet.width, settings)
    rows = sheet.to_python(skip_empty_area=False)
    top = [[cell_text(cell) or "" for cell in row] for row in rows[:TOP_ROWS]]
    header = find_header(top, options)
    columns = [
        arrow_cells([None if cell == "" else cell for cell in cells]) for cells in zip(*rows[header + 1 :], strict=True)
    ]
    # Times of day and durations have no type of their own here.
    columns = [c.cast(pa.string()) if pa.types.is_time(c.type) or pa.types.is_duration(c.type) else c for c in columns]
    read = table_under(top, header, columns, options)
    if options.sheet is None and len(names) > 1:
        message = f"The sheet {quoted(sheet.name)} was read. The option `sheet` chooses among {listing(names)}."
        read.notes.append(Note(code="sheet_chosen", message=message))
    return read


def _read_json(path: Path, options: ReadOptions, settings: Settings) -> tuple[Read, str | None]:
    if path.stat().st_size > settings.max_json_bytes:
        raise too_large(
            "bytes of JSON (send CSV or Parquet)", settings.max_json_bytes, "max_json_bytes", "body_too_large"
        )
    found = _documents(path.read_text(options.encoding).removeprefix("\ufeff"))
    body: Any
    match found:
        case [list(rows)]:
            body = {"rows": rows}
        case [{"columns": _} | {"rows": _} as body]:
            pass
        case [dict(columns)] if all(isinstance(cells, list) for cells in columns.values()):
            body = {"columns": columns}
        case [single]:
            body = single
        case _:
            body = {"rows": found}
    table = validated(JsonDataset, body)
    return table.read(options, settings), table.name


def _documents(text: str) -> list[Any]:
    """One JSON document, or one on each line. Python's reader also takes the NaN that pandas writes."""
    decoder, found, end = json.JSONDecoder(), [], 0
    try:
        while start := _NOT_SPACE.search(text, end):
            document, end = decoder.raw_decode(text, start.start())
            found.append(document)
    except (ValueError, RecursionError) as error:
        raise Refusal("invalid_json", f"The JSON cannot be read: {error}.") from None
    return found
