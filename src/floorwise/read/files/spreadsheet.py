"""An xlsx sheet as CSV text, so that it is read as a CSV file is."""

from __future__ import annotations

import csv
import re
import zipfile
import zlib
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from floorwise.core.callers import can_pass
from floorwise.core.errors import InputError, suggestion
from floorwise.core.numbers import Mark, with_mark
from floorwise.read.files import caps

_SCAN_BYTES = 1 << 22
_LARGEST_EXACT = 1e15  # a spreadsheet keeps 15 digits, so a longer id is rounded
#: A cell's address in a sheet's XML, such as r="AB12".
_CELL = re.compile(rb'\br="([A-Z]{1,3})(\d{1,9})"')


def is_archive(path: Path) -> bool:
    """Return whether the file is a zip archive, as a workbook is too."""
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def is_spreadsheet(path: Path) -> bool:
    """Return whether the file is an xlsx workbook, whatever it is called."""
    if not is_archive(path):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def write_sheet(path: Path, sheet: str | None, text: IO[str], decimal: Mark | None = None) -> None:
    """Write the sheet of that name, or the only one with data, as CSV. Its numbers get that ``decimal`` mark."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            if sheet is not None and sheet not in names:
                raise InputError("bad-option", f"{path} has no sheet {sheet!r}. {suggestion(sheet, names)}")
            filled = [name for name in ([sheet] if sheet else names) if book.get_sheet_by_name(name).height]
            if len(filled) > 1:
                remedy = "Name one with --sheet, or save it alone." if can_pass("--sheet") else "Save one alone."
                raise InputError("ambiguous-sheet", f"{path} has data in the sheets {', '.join(filled)}. {remedy}")
            if filled:
                writer = csv.writer(text, lineterminator="\n")
                for row in book.get_sheet_by_name(filled[0]).iter_rows():
                    writer.writerow([_csv_cell(cell, decimal) for cell in row])
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError("bad-file", f"{path} is cut short or damaged ({error}). Save it again.") from None


def _check_size(path: Path) -> None:
    """Refuse a sheet that would fill memory. One stray cell in a far corner is enough."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(part.file_size for part in archive.infolist())
        sheets = [name for name in archive.namelist() if "worksheets/" in name]
        too_large = unpacked > caps.SHEET_BYTES or any(_area(archive, name) > caps.SHEET_CELLS for name in sheets)
    if too_large:
        raise InputError(
            "too-large", f"{path} is over the limit of {caps.SHEET_CELLS:,} cells or 1 GiB. Save it as CSV."
        )


def _area(archive: zipfile.ZipFile, name: str) -> int:
    """Return the number of cells from A1 to a sheet's last row and column."""
    width = 0
    height = 0
    with archive.open(name) as sheet:
        while block := sheet.read(_SCAN_BYTES):
            addresses = _CELL.findall(block)
            columns = {letters for letters, _ in addresses}
            width = max([width, *map(_column_number, columns)])
            height = max([height, *(int(row) for _, row in addresses)])
    return width * height


def _column_number(letters: bytes) -> int:
    """Return 1 for A, 26 for Z, and 27 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _csv_cell(cell: Any, decimal: Mark | None) -> Any:
    if isinstance(cell, float) and cell.is_integer():
        return int(cell) if abs(cell) < _LARGEST_EXACT else f"{cell:.14E}"
    if isinstance(cell, float):
        return with_mark(repr(cell), decimal)
    return cell.isoformat() if isinstance(cell, datetime) else cell
