"""A report of totals as a grid of cells and days. A *cell* is one combination of labels, which has one floor a day."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask, number_rows
from floorwise.core.callers import without_options
from floorwise.core.columns import Categories, Table, fold
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError, suggestion
from floorwise.policy.rules import WILDCARD, Key, RuleTable, as_values, keys_of, on_same_bands
from floorwise.read.files import caps
from floorwise.read.log import Terms
from floorwise.read.options import SPELLING, log_options
from floorwise.read.reports.report import Report
from floorwise.read.reports.rows import dated_rows

PER_MILLE = 1000  # prices are CPM: the money for a thousand
TINY = 1e-300  # stands in for 0 under a logarithm or in a divisor

_MOST_CELL_DAYS = 10**7
_IDLE_DAYS = 3  # a cell with no requests on so many of the last days is out of use
_RECENT_DAYS = 7  # a whole week, so that each weekday counts once
_FLOOR_DECIMALS = 9

# Impressions sold under their floor if there were enough to judge, and they earned less of it than any fee explains.
_MIN_IMPRESSIONS = 20
_MIN_SHARE_AFTER_FEES = 0.6


@dataclass(frozen=True)
class History:
    """Each array has a row for each cell, and a column for each of ``days``, which count from 1970.

    Attributes
    ----------
    cells : Table
        Each cell's labels.
    requests : array
        0 where the report has no row.
    revenue, floor : arrays
        As CPM. The revenue is that of a thousand requests, filled or not.
    fill : array or None
        Impressions over requests, if the report counts them.
    earlier_share : array
        For each day, the share of it that still ran on the floors of the day before. ``floor`` is that of the rest.
    per : array or None
        A count that floors cannot move, such as that of active users, if the user named one.
    groups : dict
        Labels that share a floor, by the one of them that stands for all in ``cells``.
    is_optimized : bool
        Whether a floor of 0 stands for whatever the vendor does unasked, which may be floors of its own.
    """

    cells: Table
    days: Ints
    requests: Floats
    revenue: Floats
    floor: Floats
    fill: Floats | None
    earlier_share: Floats
    per: Floats | None = None
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    is_optimized: bool = False

    @classmethod
    def of(cls, report: Report, fields: Sequence[str] | None = None, groups: Sequence[Sequence[str]] = ()) -> History:
        """Add up the latest days of a report by these fields, or else by all its labels.

        The labels in each of the ``groups`` count as one.
        """
        rows = report.take(report.timestamps > report.timestamps[-1] - caps.MOST_REPORT_DAYS * DAY)
        names = report.audit.features if fields is None else fields
        dated = rows.labels.with_columns({"(date)": rows.timestamps.view("M8[us]")})  # which gives dayOfWeek
        by_leader = _by_leader(groups, [dated.categories(name) for name in names], rows.name)
        labels = Table(len(rows), {name: _merge_groups(dated.categories(name), by_leader) for name in names})
        if len(labels.columns) > caps.FIELDS:
            raise InputError(
                "too-large", f"{rows.name} has over {caps.FIELDS} labels. Choose among them with --fields."
            )

        cell = number_rows([as_values(labels.categories(name)).codes for name in labels.columns], len(rows))
        days, day = np.unique(rows.timestamps // DAY, return_inverse=True)
        n_cells, n_days = int(cell.max()) + 1, len(days)
        if n_cells > caps.RULES or n_cells * n_days > _MOST_CELL_DAYS:
            raise InputError("too-large", f"{rows.name} has {n_cells:,} cells. Name fewer labels with --fields.")
        if not rows.revenue.any():
            raise InputError("empty-log", f"{rows.name} has no revenue at all. Name its column with --revenue.")

        grid_index = cell * n_days + day

        def total(values: Floats) -> Floats:
            return np.bincount(grid_index, values, n_cells * n_days).astype(np.float64).reshape(n_cells, n_days)

        requests = total(rows.requests)
        divisor = np.maximum(requests, TINY)
        fill = None
        if rows.impressions is not None:
            fill = total(np.minimum(rows.impressions, rows.requests)) / divisor

        _, first_rows = np.unique(cell, return_index=True)
        return cls(
            cells=labels.take(first_rows),
            days=days,
            requests=requests,
            revenue=PER_MILLE * total(rows.revenue) / divisor,
            floor=_floors_on_grid(rows, grid_index, requests.size).reshape(n_cells, n_days),
            fill=fill,
            earlier_share=np.zeros(n_days),
            per=None if rows.per is None else total(rows.per),
            groups=by_leader,
            is_optimized=report.is_optimized,
        )

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def keys(self) -> list[list[Key]]:
        """The rules that stand for each cell. A cell with a missing label shares its rule with unseen ones."""
        members = {leader.lower(): [label.lower() for label in group] for leader, group in self.groups.items()}
        own_keys = self._labels(lambda name: as_values(self.cells.categories(name)))
        return [list(product(*(members.get(label, [label]) for label in key))) for key in own_keys]

    @property
    def rule_count(self) -> int:
        """How many rules a table of the cells has, with its catch-all."""
        return sum(map(len, self.keys)) + 1

    @property
    def labels(self) -> list[list[str]]:
        """Each cell's labels, as the report spells them. A group's are listed together."""
        keys = self._labels(self.cells.categories)
        return [[", ".join(self.groups.get(label, [label])) for label in key] for key in keys]

    @property
    def names(self) -> list[str]:
        """What each cell is called, as the report spells it."""
        return [" | ".join(labels) or WILDCARD for labels in self.labels]

    def _labels(self, column_of: Callable[[str], Categories]) -> list[Key]:
        return keys_of([column_of(name) for name in self.cells.columns], len(self))

    @property
    def daily_requests(self) -> Floats:
        """Each cell's mean over the last week, or 0 if it has had none for three days."""
        is_in_use = self.requests[:, -_IDLE_DAYS:].any(axis=1)
        return is_in_use * self.requests[:, self._is_recent].mean(axis=1)

    @property
    def recent_fill(self) -> Floats:
        """Each cell's fill over the last week."""
        requests = self.requests[:, self._is_recent]
        return (requests * self.known_fill[:, self._is_recent]).sum(axis=1) / np.maximum(requests.sum(axis=1), TINY)

    @property
    def _is_recent(self) -> Mask:
        return self.days > self.days[-1] - _RECENT_DAYS

    @property
    def last_floors(self) -> Floats:
        """Each cell's floor on the last day that it had requests."""
        last = self.requests.shape[1] - 1 - (self.requests[:, ::-1] > 0).argmax(axis=1)
        return self.floor[np.arange(len(self)), last]

    @property
    def floor_range(self) -> tuple[Floats, Floats]:
        """Each cell's lowest and highest floor."""
        is_known = self.requests > 0
        lowest = np.where(is_known, self.floor, np.inf).min(axis=1)
        highest = np.where(is_known, self.floor, 0.0).max(axis=1)
        return lowest, highest

    @property
    def earlier_floor(self) -> Floats:
        """The floor that each day began with."""
        the_day_before = np.column_stack([self.floor[:, 0], self.floor[:, :-1]])
        return np.where(self.earlier_share > 0, the_day_before, self.floor)

    def over_the_day(self, under_floor: Callable[[Floats], Floats]) -> Floats:
        """Return the mean of a figure over each day's floors. It is by cell and day, and may have more axes."""
        later = under_floor(self.floor)
        if not self.earlier_share.any():
            return later
        share = self.earlier_share.reshape(-1, *[1] * (later.ndim - 2))
        return (1 - share) * later + share * under_floor(self.earlier_floor)

    @cached_property
    def scaled_floor(self) -> Floats:
        """Each row's floor on one scale from 0 to 1 for all cells, like a logarithm but finite with no floor."""
        _, highest = self.floor_range
        return self.over_the_day(lambda floor: floor / np.maximum(floor + highest[:, None], TINY))

    @property
    def known_fill(self) -> Floats:
        """The fill, or if the report has none, a stand-in that falls with the floor."""
        return 1 - self.scaled_floor if self.fill is None else self.fill

    @property
    def sold_under_floor(self) -> Mask:
        """Mark the rows whose impressions earned less than their floor, by more than any fee explains."""
        fill = 0.0 if self.fill is None else self.fill
        is_too_cheap = self.revenue < _MIN_SHARE_AFTER_FEES * np.minimum(self.floor, self.earlier_floor) * fill
        return is_too_cheap & (self.requests * fill >= _MIN_IMPRESSIONS)

    def under(self, schedule: Mapping[int, RuleTable]) -> History:
        """Return the history with each table in force from its time, on the report's own clock, until the next."""
        floor = self.floor.copy()
        earlier_share = self.earlier_share.copy()
        starts = sorted(schedule)
        for start, stop in zip(starts, [*starts[1:], np.inf], strict=False):
            day, time_of_day = divmod(start, DAY)
            ends_the_day = (self.days >= day) & ((self.days + 1) * DAY <= stop)
            if ends_the_day.any():
                floor[:, ends_the_day] = schedule[start].predict(self.cells)[:, None]
                earlier_share[self.days == day] = time_of_day / DAY
        return replace(self, floor=floor, earlier_share=earlier_share)

    def table(self, floors: Floats, others: RuleTable | None = None) -> RuleTable:
        """Return a rule for each cell. Any other context keeps its floor in ``others``, or has none."""
        fields = list(self.cells.columns)
        own_rules = {key: floor for keys, floor in zip(self.keys, floors.tolist(), strict=True) for key in keys}
        own = RuleTable(fields=fields, keys=list(own_rules), floors=list(own_rules.values()))
        rules = {(WILDCARD,) * len(fields): 0.0}
        if others is not None:
            own, others = on_same_bands(own, others)
            names = {fold(name): name for name in fields}
            others = others.with_catch_all().changed(fields=[names.get(fold(name), name) for name in others.fields])
            rules |= dict(zip(others.keys_over(fields), others.floors, strict=True))
        rules |= dict(zip(own.keys, own.floors, strict=True))
        return RuleTable(fields=fields, keys=list(rules), floors=list(rules.values())).with_catch_all()


def _by_leader(groups: Sequence[Sequence[str]], columns: list[Categories], source: str) -> dict[str, list[str]]:
    """Return each group by its first label that the report has, with its labels spelled as there."""
    spelled = {label.lower(): label for column in columns for label in column.levels}
    listed = [label.lower() for group in groups for label in group]
    by_leader = {}
    for group in groups:
        repeated = [label for label in group if listed.count(label.lower()) > 1]
        if repeated:
            raise InputError("bad-option", f"{repeated[0]!r} is in the groups twice. List each label once.")
        known = [spelled[label.lower()] for label in group if label.lower() in spelled]
        if not known:
            hint = suggestion(group[0], spelled.values())
            raise InputError("bad-option", f"{source} has no label of the group {', '.join(group)}. {hint}")
        by_leader[known[0]] = [spelled.get(label.lower(), label) for label in group]
    return by_leader


def _merge_groups(column: Categories, groups: Mapping[str, Sequence[str]]) -> Categories:
    leader_of = {label: leader for leader, group in groups.items() for label in group}
    return Categories.from_codes(column.codes, [leader_of.get(label, label) for label in column.levels])


def _floors_on_grid(rows: Report, grid_index: Ints, count: int) -> Floats:
    """Return the floor of each cell and day. Several are refused, since their mean would not earn what they did."""
    floors = np.zeros(count)
    if rows.floor is None:
        return floors

    floors[grid_index] = rows.floor
    kept = floors[grid_index]
    differs = ~np.isclose(kept, rows.floor)
    if differs.any():
        row = differs.argmax()
        day = np.datetime64(int(rows.timestamps[row] // DAY), "D")
        raise InputError(
            "mixed-floors",
            f"On {day}, {rows.name} has the floors {rows.floor[row]:g} and {kept[row]:g} in one cell, and "
            "they cannot be averaged. Keep every label that floors depend on, or leave out such days with --where.",
        )
    return floors.round(_FLOOR_DECIMALS)


@without_options("--time", "--floor", "--categorical", "--sheet")  # those are for the report
def read_floor_history(source: Any, terms: Terms, fields: Collection[str]) -> dict[int, RuleTable]:
    """Return the table that is in force from each of the file's times. ``fields`` are the report's labels.

    A row holds until a later one has its labels.
    """
    options = log_options({name: terms.spelling.get(name) for name in SPELLING})
    with dated_rows(source, options, {"floor": None}, ("floor",), codes=[*fields, "currency"]) as rows:
        rows.check_readable()

    file_name = rows.raw.name
    floors = rows.numbers["floor"][rows.used] * terms.rate_of(rows.stated_currency, file_name)
    if np.isnan(floors).any():
        raise InputError("bad-column", f"{file_name} has a row with no floor. Write 0 where there was none.")

    labels = {name: rows.texts[name][rows.used] for name in rows.labels.cells}
    currency_column = next((name for name in labels if fold(name) == "currency"), None)
    if currency_column:
        currencies = labels.pop(currency_column).compacted()
        rates = [terms.rate_of(code.upper(), file_name) for code in currencies.levels]
        floors = floors * np.array([*rates, 1.0])[currencies.codes]  # a missing currency has the code -1

    keys = [tuple(map(str.lower, key)) for key in keys_of(list(labels.values()), len(floors))]
    times = rows.timestamps[rows.used]
    rules: dict[Key, float] = {}
    schedule = {}
    for time in np.unique(times).tolist():
        rules |= {keys[row]: float(floors[row]) for row in np.flatnonzero(times == time)}
        schedule[time] = RuleTable(fields=list(labels), keys=list(rules), floors=list(rules.values()))
    return schedule
