"""Floors from a report, as people read them: in the terminal, and as a checklist."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from floorwise.core.columns import fold
from floorwise.core.words import amount, counted, lift_text, period_text
from floorwise.present.terminal import print_table, say

if TYPE_CHECKING:
    from floorwise.totals.projection import CellResult
    from floorwise.totals.result import HistoryResult

_CHANGES_SHOWN = 12
AS_IT_WAS = "as it was"
_AD_UNIT = re.compile("adunit|placement|slot|zone")
_API_WRAPPING = re.compile(r"^(row\.dimensionValues|Dimension)\.|\.value$")  # around a label's name, in Google's APIs


def print_history_result(result: HistoryResult) -> None:
    """Print the figures of a fit on a report of totals."""
    for line in [*lift_lines(result), read_line(result), ""]:
        say(line)
    print_changes(result)


def lift_lines(result: HistoryResult) -> list[str]:
    """Return the lift and the gain in money, if the report can show them."""
    if result.monthly_gain is None:
        return []
    return [
        f"{_title(result)}, with its 95% interval: {lift_text(result.lift, result.lift_interval)}",
        f"That comes to {amount(result.monthly_gain, result.currency)} a month.",
    ]


def read_line(result: HistoryResult) -> str:
    """Return what the report holds."""
    return f"Read {counted(len(result.cells), 'cell')}{period_text(result.first_time, result.last_time)}."


def may_be_seasonal(result: HistoryResult) -> bool:
    """Return whether floors may have moved with the season, whose effect would then pass for theirs."""
    return any(warning.code == "floors-not-random" for warning in result.warnings)


def _title(result: HistoryResult) -> str:
    """Return what the lift is called, with its condition if floors may have moved with the season."""
    if may_be_seasonal(result):
        return "Lift over today's floors if no season has passed for their effect"
    return "Lift over today's floors"


def print_changes(result: HistoryResult) -> None:
    """Print the first changes of the checklist."""
    header, *rows = checklist_as_text(result)
    if rows:
        say(changes_title(len(rows), _CHANGES_SHOWN))
        print_table(header, rows[:_CHANGES_SHOWN])
        say()


def changes_title(count: int, most: int) -> str:
    """Return the line above a table of at ``most`` so many of the changes."""
    cut = f", of which the first {most}" if count > most else ""
    return f"{counted(count, 'floor')} to change{cut}:"


def checklist_as_text(result: HistoryResult) -> list[list[str]]:
    """Return the checklist with its numbers as money is written."""
    return [[cell_as_text(cell) for cell in row] for row in checklist(result)]


def cell_as_text(cell: object) -> str:
    """Return a cell of the checklist, with a number as money is written."""
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:.2f}" if round(cell, 2) == cell else f"{cell:g}"


def field_headings(result: HistoryResult) -> list[str]:
    """Return what the report's fields are called, without the wrapping that an API puts around their names."""
    return [_API_WRAPPING.sub("", name) for name in result.features]


def checklist(result: HistoryResult) -> list[list[Any]]:
    """Return a header, and then each change of floor. A first plan has no gains to show.

    Vendors' screens list the countries within each ad unit. So the changes of one ad unit stand together, in the order
    of the alphabet, and the ad unit whose changes gain most comes first.
    """
    headings = field_headings(result)
    unit = next((at for at, name in enumerate(headings) if _AD_UNIT.search(fold(name))), 0)
    changes = result.projection.changes
    gain_of_unit = defaultdict[tuple[str, ...], float](float)
    for cell in changes:
        gain_of_unit[tuple(cell.labels[unit : unit + 1])] += cell.monthly_gain

    def place(cell: CellResult) -> tuple[float, list[str], list[str]]:
        own_unit = cell.labels[unit : unit + 1]
        return -gain_of_unit[tuple(own_unit)], own_unit, [label.casefold() for label in cell.labels]

    def shown(floor: float) -> float | str:
        return AS_IT_WAS if result.is_optimized and not floor else floor

    rows: list[list[Any]] = [[*headings, "from", "to", "gain a month"]]
    for cell in sorted(changes, key=place):
        gain = "" if result.lift is None else round(cell.monthly_gain, 2) + 0.0  # never -0
        rows.append([*cell.labels, shown(cell.before), shown(cell.floor), gain])
    return rows
