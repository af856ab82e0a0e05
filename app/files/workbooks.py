"""Excel workbooks."""

import re
from collections import Counter, defaultdict
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError, iterparse
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from app.files.columns import MERGED, Read
from app.files.grid import TOP_ROWS, find_body, find_header
from app.files.json_tables import arrow_cells, cell_text
from app.files.limits import check_size, check_unpacked
from app.files.native import DAY, duration_note
from app.files.options import ReadOptions
from app.settings import Settings
from models.core.arrays import Integers
from models.core.records import Note, Refusal, listing, quoted, row_notes

MOST_CELLS = 20_000_000
"""Of a sheet's rectangle, from A1 to its farthest cell. The reader allocates all of it."""

Merges = list[tuple[tuple[int, int], tuple[int, int]]]
"""The first and last cell of each, as a row and a column."""

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]*(?<!/)>""")


_SHARED_CELL = re.compile(rb"""\st=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,10})<""")
_USUAL_TEXT, _MOST_LONG_TEXT = 100, 50_000_000
"""In characters. Past the first, a cell's text counts towards the second."""


def read_workbook(path: Path, options: ReadOptions, settings: Settings) -> Read:
    try:
        _check_extent(path, settings)
    except (OSError, NotImplementedError, ParseError) as error:  # What a damaged directory or part raises.
        raise BadZipFile(str(error)) from error
    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    sheet = _chosen(workbook, options.sheet)
    rows = sheet.to_python(skip_empty_area=False)
    top = [[cell_text(cell) or "" for cell in row] for row in rows[:TOP_ROWS]]
    header = find_header(top, options)
    check_size(len(rows) - header - 1, sheet.width, settings)
    merges = sheet.merged_cell_ranges
    for (first, column), (last, _) in merges:
        if first < header <= last and column < len(top[header]):
            top[header][column] = top[first][column]
    columns = [[None if cell == "" else cell for cell in cells] for cells in zip(*rows[header + 1 :], strict=True)]
    repeats = _fill_down(columns, merges, header + 1)
    timed = {index for index, cells in enumerate(columns) if timedelta in set(map(type, cells))}
    columns = [list(map(_in_days, cells)) if index in timed else cells for index, cells in enumerate(columns)]
    body = find_body(top, header, list(map(arrow_cells, columns)), options)
    for position, source in enumerate(body.sources):
        if body.columns[position].type == pa.string() and len(body.places) < len(cells := columns[source]):
            # A unit or a note may have been the column's only text.
            own = arrow_cells([cells[place] for place in body.places.tolist()])
            body.columns[position] = body.columns[position] if own.type == pa.string() else own
    read = body.typed(options)
    for position, (name, source) in enumerate(zip(body.names, body.sources, strict=True)):
        read.notes.extend([duration_note(name)] * (source in timed))
        read = _with_merges(read, position, body.numbers_of(repeats[source]))
    if options.sheet is None and len(workbook.sheet_names) > 1:
        message = (
            f"The sheet {quoted(sheet.name)} was read. The option `sheet` chooses among "
            f"{listing(workbook.sheet_names)}."
        )
        read.notes.append(Note(code="sheet_chosen", message=message))
    return read


def _fill_down(columns: list[list[Any]], merges: Merges, first_row: int) -> defaultdict[int, list[int]]:
    """Give a merged cell's value to each of its rows that has a cell of its own. Returns those rows, by column."""
    repeats = defaultdict[int, list[int]](list)
    if not merges:
        return repeats
    is_used = [any(cell is not None for cell in row) for row in zip(*columns, strict=True)]
    reached = [0] * len(columns)  # Only a damaged file has merges that overlap, but they must cost no more.
    for (first, column), (last, _) in sorted(merges):
        start, stop = first - first_row, min(last - first_row + 1, len(is_used))
        if column >= len(columns) or not reached[column] <= start < stop or columns[column][start] is None:
            continue
        cells, reached[column] = columns[column], stop
        for place in range(start + 1, stop):
            if is_used[place]:
                cells[place] = cells[start]
                repeats[column].append(place)
    return repeats


def _with_merges(read: Read, position: int, rows: Integers) -> Read:
    if not rows.size:
        return read
    about = read.table.field(position)
    message = f"In {quoted(about.name)}, these rows took the value of the merged cell that covers them."
    table = read.table.set_column(
        position, about.with_metadata({**(about.metadata or {}), MERGED: ""}), read.table[position]
    )
    return Read(table, read.notes + row_notes("merged_cells", message, rows))


def _in_days(cell: Any) -> Any:
    """Among durations, a time of day is one whose format has no room for days."""
    if isinstance(cell, time):
        cell = datetime.combine(date.min, cell) - datetime.min
    return cell / DAY if isinstance(cell, timedelta) else cell


def _chosen(workbook: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    names = workbook.sheet_names
    if wanted is not None:
        known = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
        if wanted not in known:
            raise Refusal("unknown_sheet", f"There is no sheet {quoted(wanted)}. The workbook has {listing(names)}.")
        return workbook.get_sheet_by_name(known[wanted], load_merged_cells=True)
    visible = [about.name for about in workbook.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
    for least_width in (2, 1):  # A cover sheet is often one column of text.
        for sheet in (workbook.get_sheet_by_name(name, load_merged_cells=True) for name in visible):
            if sheet.height > 1 and sheet.width >= least_width:
                return sheet
    raise Refusal("empty_table", "The workbook has no table in it.")


def _check_extent(path: Path, settings: Settings) -> None:
    with ZipFile(path) as archive:
        check_unpacked(sum(entry.file_size for entry in archive.infolist()), settings)
        if "xl/workbook.xml" not in archive.namelist() or any(entry.flag_bits & 1 for entry in archive.infolist()):
            raise Refusal(
                "unreadable_file", "This zip file is not an xlsx workbook. Unpack it, or save it as xlsx or CSV."
            )
        _check_shared_text(archive)
        for entry in archive.infolist():
            with archive.open(entry) as part:
                letters, rows = _farthest_cell(part)
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
            if rows * columns > min(MOST_CELLS, settings.max_cells):
                raise Refusal(
                    "too_large",
                    f"A sheet reaches to column {letters.decode()} and row {rows:,}, and the limit is "
                    f"{min(MOST_CELLS, settings.max_cells):,} cells. Clear any stray cell, or save it as CSV.",
                )


def _check_shared_text(archive: ZipFile) -> None:
    """A workbook stores a text once, and the reader copies it into every cell that has it."""
    lengths: list[int] = []
    for name in (name for name in archive.namelist() if name.lower().endswith("sharedstrings.xml")):
        with archive.open(name) as part:
            for _, element in iterparse(part):
                if element.tag.rpartition("}")[2] == "si":
                    lengths.append(max(sum(map(len, element.itertext())) - _USUAL_TEXT, 0))
                    element.clear()
    if not any(lengths):
        return
    for name in archive.namelist():
        uses = Counter[bytes]()
        with archive.open(name) as part:
            while piece := part.read(2**20):
                uses.update(_SHARED_CELL.findall(piece))  # A cell that two pieces share is missed, which is no matter.
        if sum(lengths[int(k)] * count for k, count in uses.items() if int(k) < len(lengths)) > _MOST_LONG_TEXT:
            raise Refusal(
                "too_large",
                f"A sheet's long texts come to more than {_MOST_LONG_TEXT:,} characters. "
                "Delete that column, or save it as CSV.",
            )


def _farthest_cell(part: IO[bytes]) -> tuple[bytes, int]:
    letters, row, text = b"", 0, b""
    while piece := part.read(2**20):
        text = text[-500:] + piece
        if cells := _FILLED_CELL.findall(text):
            columns, rows = map(set, zip(*cells, strict=True))
            letters, row = (
                max({letters, *map(bytes.upper, columns)}, key=lambda name: (len(name), name)),
                max(row, *map(int, rows)),
            )
    return letters, row
