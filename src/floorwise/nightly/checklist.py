"""The checklist's file, in whose last column a person says which changes were made.

While a checklist is the latest, that column is the one record of its ticks, so they can be corrected. Once another
takes its place, the changes that were not made pass into the job's memory.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from floorwise.core.errors import InputError
from floorwise.exports.csv_table import as_csv
from floorwise.nightly.states import Checklist, ListedChange, Memory, UnmadeChange
from floorwise.present.totals import checklist
from floorwise.read.files.text import read_small
from floorwise.totals.result import HistoryResult

CHECKLIST_FILE = "checklist.csv"
_MADE = "made"
_TICKS = {
    "yes": True,
    "y": True,
    "x": True,
    "true": True,
    "1": True,
    "no": False,
    "n": False,
    "false": False,
    "0": False,
}
_WRITTEN = {True: "yes", False: "no", None: ""}
_DELIMITERS = ",;\t"
_NUMBER = re.compile(r"\d+([.,]\d+)?")
_FLOOR_DIGITS = 6  # fewer than any spreadsheet keeps
_REMEDY = "Mend that, or delete the file if you made every change."


def new_checklist(result: HistoryResult, now: int) -> Checklist:
    """Return the checklist of a night's changes."""
    header, *rows = checklist(result)
    by_labels = {tuple(cell.labels): cell for cell in result.projection.changes}
    cells = [by_labels[tuple(row[: len(result.features)])] for row in rows]
    changes = [ListedChange(row, cell.labels, cell.before) for row, cell in zip(rows, cells, strict=True)]
    return Checklist(now, header, changes)


def checklist_text(listed: Checklist) -> str:
    """Return a checklist's file."""
    return as_csv([[*listed.header, _MADE], *([*change.row, _WRITTEN[change.made]] for change in listed.changes)])


def with_ticks(memory: Memory, folder: Path) -> Memory:
    """Return the memory with the ticks that the checklist's file has now."""
    listed = memory.checklist
    if listed is None or not listed.changes:
        return memory
    return replace(memory, checklist=listed.ticked(_read_ticks(listed, folder / CHECKLIST_FILE)))


def unmade_changes(memory: Memory, until: int | None = None) -> list[UnmadeChange]:
    """Return every change that was said not to be made. Those of the latest checklist last ``until`` then."""
    listed = memory.checklist
    if listed is None:
        return memory.unmade
    latest = [UnmadeChange(own.labels, own.before, listed.since, until) for own in listed.changes if own.made is False]
    return [*memory.unmade, *latest]


def without_checklist(memory: Memory, now: int) -> Memory:
    """Return the memory once its checklist no longer holds, with the changes that were not made kept for good."""
    return replace(memory, checklist=None, unmade=unmade_changes(memory, until=now))


def _read_ticks(listed: Checklist, path: Path) -> list[bool | None]:
    """Return each change's tick. A spreadsheet may have sorted the rows, and respelled the numbers.

    A row is known by its labels and its new floor, so that the ticks of an earlier checklist are not taken for these.
    """
    ticks: list[bool | None] = [None] * len(listed.changes)
    header, *rows = _read_rows(path) or [[]]
    headings = [heading.strip().casefold() for heading in header]
    if _MADE not in headings:
        return ticks
    column = len(headings) - 1 - headings[::-1].index(_MADE)  # the last, since a label may have that name too
    label_count = len(listed.changes[0].labels)
    positions: dict[tuple[str, ...], list[int]] = {}
    for position, change in enumerate(listed.changes):
        positions.setdefault(_identity(change.row, label_count), []).append(position)

    for line, row in enumerate(rows, 2):
        word = row[column].strip() if column < len(row) else ""
        matches = positions.get(_identity(row, label_count))
        position_listed = matches.pop(0) if matches else None
        if not word:
            continue
        if word.casefold() not in _TICKS:
            raise InputError("bad-file", f"Row {line} of {path} has {word!r} under made. Write yes, no or nothing.")
        if position_listed is None:
            raise InputError(
                "bad-file",
                f"Row {line} of {path} is not on the job's latest checklist. Its labels or its new floor were edited, "
                f"or it is from an earlier list. {_REMEDY}",
            )
        ticks[position_listed] = _TICKS[word.casefold()]
    return ticks


def _read_rows(path: Path) -> list[list[str]]:
    if not path.exists():
        return []
    text = read_small(path)
    delimiter = max(_DELIMITERS, key=text.partition("\n")[0].count)
    try:
        return list(csv.reader(io.StringIO(text), delimiter=delimiter))
    except csv.Error as error:
        raise InputError("bad-file", f"{path} cannot be read as CSV: {error}. {_REMEDY}") from None


def _identity(row: Sequence[str | float], label_count: int) -> tuple[str, ...]:
    """Return a row's labels and its new floor, which stands after the old one, in a spelling that survives saving."""
    cells = [str(cell).strip().removeprefix("'").casefold() for cell in row]
    labels = [label.lstrip("0") if label.isdigit() else label for label in cells[:label_count]]
    floor = cells[label_count + 1] if len(cells) > label_count + 1 else ""
    if _NUMBER.fullmatch(floor):
        floor = f"{float(floor.replace(',', '.')):.{_FLOOR_DIGITS}g}"
    return (*labels, floor)
