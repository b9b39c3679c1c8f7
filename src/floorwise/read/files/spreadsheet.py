"""An xlsx sheet as CSV text, so that it is read as a CSV file is."""

from __future__ import annotations

import csv
import re
import zipfile
import zlib
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from floorwise.core.errors import InputError, suggestion
from floorwise.core.numbers import Mark, with_mark
from floorwise.read.files import caps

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
                remedy = "Name one with --sheet, or save it alone."
                raise InputError("ambiguous-sheet", f"{path} has data in the sheets {', '.join(filled)}. {remedy}")
            for name in filled:
                rows = book.get_sheet_by_name(name).iter_rows()
                csv.writer(text, lineterminator="\n").writerows([_text(cell, decimal) for cell in row] for row in rows)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError("bad-file", f"{path} is cut short or damaged ({error}). Save it again.") from None


def _check_size(path: Path) -> None:
    """Refuse a sheet that would fill memory. One stray cell in a far corner is enough."""
    with zipfile.ZipFile(path) as archive:
        too_large = sum(part.file_size for part in archive.infolist()) > caps.SHEET_BYTES
        for name in (part for part in archive.namelist() if not too_large and "worksheets/" in part):
            width = height = 0
            with archive.open(name) as sheet:
                while found := sheet.read(1 << 22):
                    cells = _CELL.findall(found)
                    for letters in {column for column, _ in cells}:
                        width = max(width, sum((code - 64) * 26**at for at, code in enumerate(letters[::-1])))
                    height = max([height, *(int(row) for _, row in cells)])
            too_large = width * height > caps.SHEET_CELLS
    if too_large:
        raise InputError(
            "too-large", f"{path} is over the limit of {caps.SHEET_CELLS:,} cells or 1 GiB. Save it as CSV."
        )


def _text(cell: Any, decimal: Mark | None) -> Any:
    if isinstance(cell, float) and cell.is_integer():  # a spreadsheet keeps 15 digits, so a longer id is rounded
        return int(cell) if abs(cell) < 1e15 else f"{cell:.14E}"
    if isinstance(cell, float):
        return with_mark(repr(cell), decimal)
    return cell.isoformat() if isinstance(cell, datetime) else cell
