"""Excel workbooks."""

import re
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from app.files.columns import Read
from app.files.grid import TOP_ROWS, find_header, table_under
from app.files.json_tables import arrow_cells, cell_text
from app.files.limits import check_size, check_unpacked
from app.files.options import ReadOptions
from app.settings import Settings
from models.core.records import Note, Refusal, listing, quoted

MOST_CELLS = 20_000_000
"""Of a sheet's rectangle, from A1 to its farthest cell. The reader allocates all of it."""

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]*(?<!/)>""")


def read_workbook(path: Path, options: ReadOptions, settings: Settings) -> Read:
    try:
        _check_extent(path, settings)
    except (OSError, NotImplementedError) as error:  # What zipfile raises for a damaged directory.
        raise BadZipFile(str(error)) from error
    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    sheet = _chosen(workbook, options.sheet)
    rows = sheet.to_python(skip_empty_area=False)
    top = [[cell_text(cell) or "" for cell in row] for row in rows[:TOP_ROWS]]
    header = find_header(top, options)
    check_size(len(rows) - header - 1, sheet.width, settings)
    columns = [
        arrow_cells([None if cell == "" else cell for cell in cells]) for cells in zip(*rows[header + 1 :], strict=True)
    ]
    read = table_under(top, header, columns, options)
    if options.sheet is None and len(workbook.sheet_names) > 1:
        message = (
            f"The sheet {quoted(sheet.name)} was read. The option `sheet` chooses among "
            f"{listing(workbook.sheet_names)}."
        )
        read.notes.append(Note(code="sheet_chosen", message=message))
    return read


def _chosen(workbook: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    names = workbook.sheet_names
    if wanted is not None:
        known = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
        if wanted not in known:
            raise Refusal("unknown_sheet", f"There is no sheet {quoted(wanted)}. The workbook has {listing(names)}.")
        return workbook.get_sheet_by_name(known[wanted], load_merged_cells=False)
    visible = [about.name for about in workbook.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
    for least_width in (2, 1):  # A cover sheet is often one column of text.
        for sheet in (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in visible):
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
