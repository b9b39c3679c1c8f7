"""What was drawn at random in a live test: each auction, each page, each value of a column, or each period.

An interval must count those draws. Twenty-four categories with a million auctions are still twenty-four draws.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, NoReturn

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask, number_rows
from floorwise.core.columns import Categories, fold, is_times
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.replay.problem import Problem

AUCTION = "auction"
PAGE = "page"
PERIOD = "period"
#: Columns by which people are often assigned to arms. They are read for that alone, and never shown or stored.
VISITOR_COLUMNS = ("user_id", "visitor_id", "device_id", "session_id", "client_id", "customer_id", "uid", "user")
#: A column with such a name follows from the arm, and does not decide it.
_SET_BY_THE_ARM = re.compile(
    "floor|reserve|ceiling|rule|arm|group|variant|version|model|test|experiment|treat|control|bucket|skip|waterfall"
)
_LARGEST_PAGE = 20  # with more auctions at each time, the clock is too coarse to tell which shared a page
_BLOCK = 40  # auctions in each arm; a day with fewer cannot show their spread, so such days are joined
_ALIKE = 0.8  # the correlation of arms within a group, from which the group is taken to have drawn one
_ENOUGH_PAIRS = 30
_STRETCH = 20  # pages in a row, by whose arms a period is recognised
_PARTS_OF_A_RUN = 4  # an arm that is seen in each is no mere leftover of a switch
_SHARES_CHANGED = 36.0  # a chi-squared statistic that chance hardly ever reaches, wherever a day is cut
_HOUR = DAY // 24


@dataclass(frozen=True)
class Units:
    """The draws of a test.

    Attributes
    ----------
    name : str
        ``auction``, ``page``, ``period``, or a column's name.
    number : array
        Each auction's unit, from 0.
    span : array
        Each auction's stretch of time over which the arms' shares held, from 0. None is longer than a day.
    stratum : array or None
        For units that outlast a span: each auction's group, within which arms are compared.
    exposure : array or None
        For those units: how long each one ran, or 1 if all ran alike.
    are_fixed : bool
        Whether they are all there from the start, so that a longer test brings no more of them.
    """

    name: str
    number: Ints
    span: Ints
    stratum: Ints | None = None
    exposure: Floats | None = None
    are_fixed: bool = False

    @property
    def count(self) -> int:
        """How many there are."""
        return int(self.number.max(initial=-1)) + 1


class _Runs(NamedTuple):
    """The stretches of time in each of which one arm, its leader, had nearly all the traffic.

    ``edges`` has the time at which each begins, and then the end of the last. ``beside`` lists the arms that ran all
    through some run that another led.
    """

    edges: Ints
    leaders: Ints
    beside: Ints

    @property
    def take_turns(self) -> bool:
        """Whether they look like a switchback: each arm ran alone, or several led more than once."""
        return bool(not len(self.beside) or np.count_nonzero(np.bincount(self.leaders) > 1) > 1)

    @property
    def follow_each_other(self) -> bool:
        """Whether each leader took the last one's place for good, while other arms ran beside them."""
        return bool(np.bincount(self.leaders).max() == 1 and not np.isin(self.beside, self.leaders).any())


def units_of(problem: Problem, arm: Ints, named: str | None) -> Units:
    """Return the unit that is ``named``, or else the largest one whose auctions share their arm."""
    page = _pages(problem)
    span = _spans(problem, arm, page)
    pages = Units(PAGE if _fixes_arm(page, arm) else AUCTION, page, span)
    if named in (AUCTION, PAGE) and not problem.terms.is_totals:
        return replace(pages, name=named)
    if named == PERIOD:
        return _periods(problem, _runs(problem, arm, page) or _refuse_periods(problem), span)
    if named is not None and named not in (AUCTION, PAGE):
        return _by_column(named, _numbered(problem.columns.categories(named).codes), span)
    if named is None and (found := _larger_than_pages(problem, arm, page, span)):
        return min(found, key=lambda units: units.count)
    return _days_of_report(problem) if problem.terms.is_totals else pages


def _larger_than_pages(problem: Problem, arm: Ints, page: Ints, span: Ints) -> list[Units]:
    """Return the periods and the columns whose auctions share their arm.

    A split with one large arm seems to have periods if that arm changes overnight. Where the log could as well be the
    start of a switchback whose switches miss some traffic, it is refused.
    """
    runs = _runs(problem, arm, page)
    if runs is None:
        return [*_columns_that_fix_arm(problem, arm, page, span)]
    if runs.take_turns:
        return [_periods(problem, runs, span), *_columns_that_fix_arm(problem, arm, page, span)]
    if runs.follow_each_other:  # as one arm, the leaders no longer hide a column that decides who gets the others
        merged = np.where(np.isin(arm, runs.leaders), runs.leaders[0], arm)
        return [*_columns_that_fix_arm(problem, merged, page, span)]
    raise InputError(
        "unit-unclear",
        f"In {problem.name} the arm with nearly all the traffic changes over time, as in a switchback, yet arms also "
        "ran side by side. Say what drew the arms: --unit auction, which compares them only while they ran together; "
        "--unit period; or --unit COLUMN.",
    )


def _numbered(*columns: np.ndarray) -> Ints:
    return number_rows(columns, len(columns[0]))


def _firsts(page: Ints) -> Ints:
    """Return each page's first auction."""
    return np.flatnonzero(np.diff(page, prepend=-1))


def _pages(problem: Problem) -> Ints:
    """Number the pages. The slots of one share a time, and draw one arm."""
    if problem.time is not None and not problem.terms.is_totals:
        timestamps = problem.auctions.timestamps
        same = np.cumsum(np.diff(timestamps, prepend=timestamps[0]) > 0, dtype=np.int64)
        if same[-1] * _LARGEST_PAGE >= len(problem):
            return same
    return np.arange(len(problem))


def _fixes_arm(group: Ints, arm: Ints) -> bool:
    """Return whether two auctions of one group nearly always share their arm, where chance would often part them."""
    arms = int(arm.max()) + 1
    counts = np.bincount(group * arms + arm, minlength=(int(group.max()) + 1) * arms).reshape(-1, arms)
    counts = counts[counts.any(axis=1)]
    sizes = counts.sum(axis=1)
    by_chance = (1 - ((counts.sum(axis=0) / len(arm)) ** 2).sum()) * (sizes - 1).sum()
    apart = (sizes - (counts**2).sum(axis=1) / sizes).sum()
    return bool(by_chance >= _ENOUGH_PAIRS / 2 and apart <= (1 - _ALIKE) * by_chance)


def _spans(problem: Problem, arm: Ints, page: Ints) -> Ints:
    """Cut the test into days, and cut a day again wherever the arms' shares changed."""
    if problem.time is None:
        return np.zeros(len(problem), np.int64)
    firsts = _firsts(page)
    timestamps = problem.auctions.timestamps[firsts]
    day = _blocks_of_days(timestamps, _BLOCK * (int(arm.max()) + 1))
    is_start = np.diff(day, prepend=-1) > 0
    pending = list(pairwise([*np.flatnonzero(is_start).tolist(), len(day)]))
    while pending:
        start, stop = pending.pop()
        if cut := _change_of_shares(arm[firsts[start:stop]], timestamps[start:stop]):
            is_start[start + cut] = True
            pending += [(start, start + cut), (start + cut, stop)]
    return (np.cumsum(is_start) - 1)[page]


def _blocks_of_days(timestamps: Ints, size: int) -> Ints:
    """Number each auction's day from 0. If days have under ``size`` auctions, join them into blocks that have."""
    day = np.cumsum(np.diff(timestamps // DAY, prepend=timestamps[0] // DAY) > 0, dtype=np.int64)
    if len(timestamps) >= size * (day[-1] + 1):
        return day
    blocks = np.minimum(np.searchsorted(day, day) // size, max(len(timestamps) // size - 1, 0))
    return np.unique(blocks, return_inverse=True)[1]


def _change_of_shares(arm: Ints, timestamps: Ints) -> int | None:
    """Return the place at which the shares before and after differ most, if chance cannot explain it."""
    count = len(arm)
    places = np.flatnonzero(np.diff(timestamps) > 0) + 1
    places = places[(places >= _BLOCK) & (places <= count - _BLOCK)]
    statistic = np.zeros(len(places))
    for number in np.unique(arm):
        seen = np.cumsum(arm == number)
        expected = seen[-1] * places / count
        statistic += (seen[places - 1] - expected) ** 2 / (expected * (1 - places / count) + 1)
    return int(places[statistic.argmax()]) if statistic.max(initial=0) > _SHARES_CHANGED else None


def _by_column(name: str, number: Ints, span: Ints) -> Units:
    arrivals = np.unique(number, return_index=True)[1]
    are_fixed = bool(np.mean(arrivals < len(number) / 2) > 0.9)
    return Units(name, number, span, span, np.ones(len(arrivals)), are_fixed)


def _columns_that_fix_arm(problem: Problem, arm: Ints, page: Ints, span: Ints) -> Iterator[Units]:
    """A column counts also if its values changed arms between days, as in a rollout by stages."""
    firsts = _firsts(page)
    day = problem.auctions.day
    by_day = day is not None and not problem.terms.is_totals and not _fixes_arm(_numbered(day[firsts]), arm[firsts])
    for name, column in problem.columns.columns.items():
        is_label = isinstance(column, Categories) or not (
            problem.terms.is_totals or is_times(column) or (np.nan_to_num(column) % 1).any()
        )
        if not is_label or _SET_BY_THE_ARM.search(fold(name)):
            continue
        codes = problem.columns.categories(name).codes
        number = _numbered(codes)
        known = firsts[codes[firsts] >= 0]
        if len(known) < len(firsts) / 2:
            continue
        if _fixes_arm(number[known], arm[known]) or (
            by_day and day is not None and _fixes_arm(_numbered(number, day - day[0])[known], arm[known])
        ):
            yield _by_column(name, _numbered(np.where(codes < 0, codes.max() + 1 + page, codes)), span)


def _runs(problem: Problem, arm: Ints, page: Ints) -> _Runs | None:
    """Return the runs, if nearly all traffic had one arm at a time."""
    if problem.time is None:
        return None
    firsts = _firsts(page)
    timestamps = problem.auctions.timestamps[firsts]
    arm = arm[firsts]
    stretch = np.searchsorted(timestamps, timestamps) // _STRETCH
    group = next((group for group in map(_numbered, (timestamps // DAY, stretch)) if _fixes_arm(group, arm)), None)
    if group is None:
        return None
    starts, leaders = _switches(group, arm)
    beside = [
        other
        for run, leader in zip(np.split(arm, starts[1:]), leaders, strict=True)
        for other in set.intersection(*(set(np.unique(part)) for part in np.array_split(run, _PARTS_OF_A_RUN)))
        if other != leader
    ]
    return _Runs(np.append(timestamps[starts], timestamps[-1] + 1), leaders, np.array(beside, np.int64))


def _switches(group: Ints, arm: Ints) -> tuple[Ints, Ints]:
    """Given groups that follow each other, return the places at which their commonest arm changes, and the new arms."""
    counts = np.zeros((group.max() + 1, arm.max() + 1))
    np.add.at(counts, (group, arm), 1)
    commonest = counts.argmax(axis=1)
    changes = np.flatnonzero(np.diff(commonest, prepend=-1))
    return np.searchsorted(group, changes), commonest[changes]


def _periods(problem: Problem, runs: _Runs, span: Ints) -> Units:
    """Return the periods of a switchback. Like hours and days are compared."""
    timestamps = problem.auctions.timestamps
    edges = _cut_into_periods(runs.edges)
    used, number = np.unique(np.searchsorted(edges, timestamps, "right") - 1, return_inverse=True)
    days = (timestamps[-1] - timestamps[0]) / DAY
    hour = timestamps % DAY // _HOUR * (days >= 2)
    is_weekend = on_weekend(timestamps // DAY) * (days >= 13)
    exposure = np.diff(edges)[used] / np.median(np.diff(edges)) if (timestamps % DAY).any() else np.ones(len(used))
    return Units(PERIOD, number, span, _numbered(hour, is_weekend.astype(np.int64)), exposure)


def on_weekend(day: Ints) -> Mask:
    """Mark Saturdays and Sundays among days that are counted from 1 January 1970, a Thursday."""
    return (day + 3) % 7 >= 5


def _cut_into_periods(edges: Ints) -> Ints:
    """Given the times at which the arm changed, add those at which the same arm was drawn again.

    Random draws change the arm about every other period. With far fewer changes, each run counts as one draw.
    """
    runs = np.diff(edges)
    if len(runs) < 4:
        return edges
    inner = runs[1:-1]
    length = np.median(inner[inner <= 1.5 * np.quantile(inner, 0.15, method="lower")])
    parts = np.maximum(np.round(runs / length), 1).astype(np.int64)
    if parts.sum() > 4 * len(runs):
        return edges
    cuts = (start + np.arange(count) * (run // count) for start, run, count in zip(edges, runs, parts, strict=False))
    return np.concatenate([*cuts, edges[-1:]])


def _refuse_periods(problem: Problem) -> NoReturn:
    raise InputError(
        "bad-option",
        f"--unit is 'period', but {problem.name} has no times, or its arms ran side by side. Check --time and --arm, "
        "or name the column of periods with --unit.",
    )


def cells_of(problem: Problem) -> Ints:
    """Number the combinations of the features that are labels, such as each ad unit in each country."""
    columns = [problem.columns.column(name) for name in problem.audit.features]
    return number_rows([column.codes for column in columns if isinstance(column, Categories)], len(problem))


def _days_of_report(problem: Problem) -> Units:
    """A row of totals hides its auctions' spread, so the days show it. Arms are compared within each day and cell."""
    day = problem.auctions.day
    span = np.zeros(len(problem), np.int64) if day is None else _numbered(day - day[0])
    shared = problem.with_features([name for name in problem.audit.features if not _SET_BY_THE_ARM.search(fold(name))])
    stratum = _numbered(span, cells_of(shared))
    return Units(PERIOD if span.any() else "row", span if span.any() else stratum, span, stratum)


def after_settling(problem: Problem, arm: Ints, unit: str | None) -> Mask:
    """Mark the auctions that count. In a switchback among bidders who react, the day after each switch does not."""
    if problem.campaigns is None or problem.time is None:
        return np.ones(len(arm), np.bool_)
    units = units_of(problem, arm, unit)
    if units.name != PERIOD or not periods_last_days(problem, units):
        return np.ones(len(arm), np.bool_)
    timestamps = problem.auctions.timestamps
    switches = timestamps[_switches(units.number, arm)[0]]
    counts = np.asarray(timestamps - switches[np.searchsorted(switches, timestamps, "right") - 1] >= DAY - DAY // 48)
    settled = problem.take(counts)
    if not counts.any() or not _runs(settled, arm[counts], _pages(settled)):  # it would pass for a split by auction
        raise InputError(
            "empty-log",
            f"{problem.name} is a switchback among bidders who react, and too little is left of it once each period "
            "has had a day to settle. Let it run, with periods of two days.",
        )
    return counts


def periods_last_days(problem: Problem, units: Units) -> bool:
    """Return whether periods are long enough for daily budgets to start anew in each."""
    return bool(np.ptp(problem.auctions.timestamps) / units.count > 0.9 * DAY)
