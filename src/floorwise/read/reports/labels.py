"""Which of a report's other columns are labels, whose combinations are its cells, and why the rest are not."""

from __future__ import annotations

import calendar
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from floorwise.core.arrays import Floats, Ints, number_rows
from floorwise.core.columns import Categories
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.core.numbers import marks_of
from floorwise.read.columns.headings import suits

_NAMES_IDS = re.compile(r"(\b|_|(?<=[a-z])(?=[A-Z]))(?i:id|(ad)?unit|code|placement|zone|cell)(\.value)?$")
_MONTHS = {name.lower() for name in (*calendar.month_name, *calendar.month_abbr) if name}
_NO_FIGURE = ("-", "n/a", "na", "\N{EM DASH}")
_CHURN = 1.5  # times the rows of its fullest day: the most cells that a report has over all its days


@dataclass
class Labels:
    """A report's columns that have no role, sorted.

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

    @classmethod
    def of(
        cls,
        source: str,
        columns: Mapping[str, Categories],
        timestamps: Ints,
        sums: Mapping[str, Floats],
        declared: Collection[str],
    ) -> Labels:
        """Sort the columns by their values. ``sums`` are by their headings, and the ``declared`` columns are labels."""
        labels = cls()
        day = np.unique(timestamps // DAY, return_inverse=True)[1]
        whole_numbers = []
        for name, column in columns.items():
            if name in declared:
                labels._add(name, "you named it")
            elif not column.levels:
                labels.why[name] = "is empty"
            elif name.endswith(".displayLabel"):
                labels.why[name] = "is a name for display, which can change"
            elif _follows_the_date(name, column, day):
                labels.of_the_calendar.append(name)
                labels.why[name] = "follows from the date"
            elif not _holds_figures(column):
                labels._add(name, "holds words")
            elif not all(level.isdecimal() for level in column.levels):
                labels.why[name] = _as_a_result(column, sums)
            elif _NAMES_IDS.search(name):
                labels._add(name, "is named like an id")
            else:
                whole_numbers.append(name)
                labels.why[name] = _as_a_result(column, sums)
        labels._add_those_needed(source, whole_numbers, columns, timestamps)
        labels.cells.sort(key=list(columns).index)
        return labels

    def _add(self, name: str, why: str) -> None:
        self.cells.append(name)
        self.why[name] = why

    def _add_those_needed(
        self, source: str, names: list[str], columns: Mapping[str, Categories], timestamps: Ints
    ) -> None:
        """Whole numbers are labels if rows would collide without them, and the same ones come back each day."""
        moment = np.unique(timestamps, return_inverse=True)[1]

        def combinations(names: Iterable[str], *more: Ints) -> int:
            return int(number_rows([*more, *(columns[name].codes for name in names)], len(timestamps)).max()) + 1

        def rows_apart(*more: str) -> int:
            return combinations([*self.cells, *self.of_the_calendar, *more], moment)

        has_days = len(np.unique(timestamps // DAY)) > 1
        for name in sorted(names, key=lambda name: len(columns[name].levels)):
            if rows_apart(name) < 1.05 * rows_apart():
                continue
            if not has_days:
                raise InputError(
                    "ambiguous-column",
                    f"{source} has rows that only the numbers in {name!r} tell apart. If those are labels, pass "
                    f"--categorical {shlex.quote(name)}. If not, pass --exclude {shlex.quote(name)}.",
                )
            if combinations([*self.cells, name]) <= _CHURN * np.bincount(moment).max():
                self._add(name, "tells rows apart, with the same numbers each day")


def _follows_the_date(name: str, column: Categories, day: Ints) -> bool:
    """A column with one value, such as the only app's name, is a label unless it is plainly of the calendar."""
    if suits("calendar", name) or {level.lower() for level in column.levels} <= _MONTHS:
        return True
    has_one_value_a_day = number_rows([day, column.codes], len(day)).max() == day.max()
    return bool(len(column.levels) > 1 and has_one_value_a_day and not _holds_figures(column))


def _holds_figures(column: Categories) -> bool:
    counts = Counter(dict(zip(column.levels, np.bincount(column.codes + 1)[1:].tolist(), strict=False)))
    figures = (text for text in counts if marks_of(text.removesuffix("%").strip()) or text.lower() in _NO_FIGURE)
    return 2 * sum(counts[text] for text in figures) >= counts.total()


def _as_a_result(column: Categories, sums: Mapping[str, Floats]) -> str:
    """Say why figures are no label, and name the two sums whose ratio they are, if there are such."""
    digits = [re.sub(r"[^\d.]", "", level.replace(",", ".")) for level in column.levels]
    values = np.array([*(float(own) if re.fullmatch(r"\d+\.?\d*", own) else np.nan for own in digits), np.nan])
    for above, below in permutations(sums, 2):
        ratio = sums[above] / np.where(sums[below] > 0, sums[below], np.nan)
        if any(np.isclose(values[column.codes], scale * ratio, 0.02).mean() > 0.8 for scale in (1, 100, 1000)):
            return f"is a result: {above} over {below}"
    return "holds figures, which are results"
