"""Which of a report's other columns are labels, whose combinations are its cells, and why the rest are not."""

from __future__ import annotations

import calendar
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from floorwise.core.arrays import Codes, Floats, Ints, number_rows
from floorwise.core.callers import can_pass
from floorwise.core.columns import Categories
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.core.numbers import marks_of
from floorwise.core.shell import shell_word
from floorwise.read.columns.headings import suits

_NAMES_IDS = re.compile(r"(\b|_|(?<=[a-z])(?=[A-Z]))(?i:id|(ad)?unit|code|placement|zone|cell)(\.value)?$")
_MONTHS = {name.lower() for name in (*calendar.month_name, *calendar.month_abbr) if name}
_NO_FIGURE = ("-", "n/a", "na", "\N{EM DASH}")
_CHURN = 1.5  # times the rows of its fullest day: the most cells that a report has over all its days
_LEAST_SPLIT = 1.05  # the factor by which a column must raise the number of distinct rows to tell rows apart
_RATIO_SCALES = (1, 100, 1000)  # a plain ratio, a percentage and a CPM
_RATIO_TOLERANCE = 0.02  # relative
_RATIO_SHARE = 0.8  # of the rows must match a ratio for a column to be called that ratio


@dataclass
class Labels:
    """A report's columns that have no role, by kind.

    Attributes
    ----------
    cells : list of str
        Those that tell one cell from another.
    of_the_calendar : list of str
        Those that only repeat the date, or split it further.
    why : dict
        The reason for each column, whether it is a label or not.
    """

    cells: list[str] = field(default_factory=list)
    of_the_calendar: list[str] = field(default_factory=list)
    why: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, why: str) -> None:
        """Count a column as a label."""
        self.cells.append(name)
        self.why[name] = why


def classify_columns(
    source: str,
    columns: Mapping[str, Categories],
    timestamps: Ints,
    sums: Mapping[str, Floats],
    declared: Collection[str],
) -> Labels:
    """Tell labels from other columns by their values. ``sums`` are by heading, and ``declared`` columns are labels."""
    labels = Labels()
    day = np.unique(timestamps // DAY, return_inverse=True)[1]
    whole_numbers = {}
    for name, column in columns.items():
        if name in declared:
            labels.add(name, "you named it")
        elif not column.levels:
            labels.why[name] = "is empty"
        elif name.endswith(".displayLabel"):
            labels.why[name] = "is a name for display, which can change"
        elif _follows_the_date(name, column, day):
            labels.of_the_calendar.append(name)
            labels.why[name] = "follows from the date"
        elif not _holds_figures(column):
            labels.add(name, "holds words")
        elif not all(level.isdecimal() for level in column.levels):
            labels.why[name] = _explain_figures(column, sums)
        elif _NAMES_IDS.search(name):
            labels.add(name, "is named like an id")
        else:
            whole_numbers[name] = len(column.levels)
            labels.why[name] = _explain_figures(column, sums)

    fewest_values_first = sorted(whole_numbers, key=lambda name: whole_numbers[name])
    _add_numeric_labels(labels, source, fewest_values_first, columns, timestamps)
    labels.cells.sort(key=list(columns).index)
    return labels


def _add_numeric_labels(
    labels: Labels, source: str, candidates: list[str], columns: Mapping[str, Categories], timestamps: Ints
) -> None:
    """Add each column of whole numbers without which rows would collide, if the same numbers come back each day."""
    moment = np.unique(timestamps, return_inverse=True)[1]
    has_several_days = len(np.unique(timestamps // DAY)) > 1

    def count_distinct(names: Iterable[str], *other_codes: Ints) -> int:
        codes: list[Ints | Codes] = [*other_codes, *(columns[name].codes for name in names)]
        return int(number_rows(codes, len(timestamps)).max()) + 1

    for name in candidates:
        known = [*labels.cells, *labels.of_the_calendar]
        if count_distinct([*known, name], moment) < _LEAST_SPLIT * count_distinct(known, moment):
            continue
        if not has_several_days:
            remedy = "Export it without that column."
            if can_pass("--categorical"):
                column = shell_word(name)
                remedy = f"If those are labels, pass --categorical {column}. If not, pass --exclude {column}."
            raise InputError(
                "ambiguous-column", f"{source} has rows that only the numbers in {name!r} tell apart. {remedy}"
            )
        if count_distinct([*labels.cells, name]) <= _CHURN * np.bincount(moment).max():
            labels.add(name, "tells rows apart, with the same numbers each day")


def _follows_the_date(name: str, column: Categories, day: Ints) -> bool:
    """Return whether a column only repeats the date, or splits it further.

    A column with one value, such as the only app's name, is a label unless it is plainly of the calendar.
    """
    if suits("calendar", name) or {level.lower() for level in column.levels} <= _MONTHS:
        return True
    has_one_value_a_day = number_rows([day, column.codes], len(day)).max() == day.max()
    return bool(len(column.levels) > 1 and has_one_value_a_day and not _holds_figures(column))


def _holds_figures(column: Categories) -> bool:
    """Return whether at least half of the filled cells are numbers, or marks that stand for a missing one."""
    counts = Counter(dict(zip(column.levels, np.bincount(column.codes + 1)[1:].tolist(), strict=False)))
    figures = (text for text in counts if marks_of(text.removesuffix("%").strip()) or text.lower() in _NO_FIGURE)
    return 2 * sum(counts[text] for text in figures) >= counts.total()


def _explain_figures(column: Categories, sums: Mapping[str, Floats]) -> str:
    """Say why figures are no label, and name the two sums whose ratio they are, if there are such."""
    of_levels = [_rough_number(level) for level in column.levels]
    values = np.array([*of_levels, np.nan])[column.codes]  # a missing cell's code is -1
    for numerator, denominator in permutations(sums, 2):
        ratio = sums[numerator] / np.where(sums[denominator] > 0, sums[denominator], np.nan)
        for scale in _RATIO_SCALES:
            if np.isclose(values, scale * ratio, rtol=_RATIO_TOLERANCE).mean() > _RATIO_SHARE:
                return f"is a result: {numerator} over {denominator}"
    return "holds figures, which are results"


def _rough_number(text: str) -> float:
    digits = re.sub(r"[^\d.]", "", text.replace(",", "."))
    return float(digits) if re.fullmatch(r"\d+\.?\d*", digits) else np.nan
