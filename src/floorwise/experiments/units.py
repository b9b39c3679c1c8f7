"""A live test's randomisation unit: each auction, each page, each value of a column, or each period.

An interval must count the units that were drawn at random. Twenty-four categories with a million auctions are still
twenty-four draws.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask, number_rows
from floorwise.core.columns import Categories, Column, fold, is_times
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.experiments.timeline import (
    Runs,
    determines_arm,
    find_runs,
    find_switches,
    first_rows,
    number_groups,
    number_pages,
    number_spans,
    on_weekend,
)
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

_EARLY_SHARE = 0.9  # if more of a column's values are seen in the first half of a log, they are a fixed set
_HOUR = DAY // 24
# A switchback is stratified by the hour, or by the weekend, once each has come round about twice.
_DAYS_FOR_HOURS = 2
_DAYS_FOR_WEEKENDS = 13
_WASHOUT = DAY - _HOUR // 2  # after a switch, in which bidders who react settle
_ABOUT_A_DAY = 0.9 * DAY


@dataclass(frozen=True)
class Units:
    """The randomisation units of a test.

    Attributes
    ----------
    name : str
        ``auction``, ``page``, ``period``, or a column's name.
    number : array
        Each auction's unit, from 0.
    span : array
        Each auction's stretch of time over which the arms' shares held, from 0. It is a day or less, unless days
        have few auctions.
    stratum : array or None
        For units that outlast a span: each auction's stratum, within which arms are compared.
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
        """How many units there are."""
        return int(self.number.max(initial=-1)) + 1


def find_units(problem: Problem, arm: Ints, named: str | None) -> Units:
    """Return the unit that is ``named``, or else the largest one whose auctions share their arm."""
    page = number_pages(problem)
    span = number_spans(problem, arm, page)

    if named is None:
        larger = _units_larger_than_pages(problem, arm, page, span)
        if larger:
            return min(larger, key=lambda units: units.count)
    elif named == PERIOD:
        runs = find_runs(problem, arm, page)
        if runs is None:
            raise InputError(
                "bad-option",
                f"--unit is 'period', but {problem.name} has no times, or its arms ran side by side. Check --time and "
                "--arm, or name the column of periods with --unit.",
            )
        return _period_units(problem, runs, span)
    elif named not in (AUCTION, PAGE):
        return _column_units(named, number_groups(problem.columns.categories(named).codes), span)

    if problem.terms.is_totals:
        return _report_units(problem)
    if named is None:
        named = PAGE if determines_arm(page, arm) else AUCTION
    return Units(named, page, span)


def _units_larger_than_pages(problem: Problem, arm: Ints, page: Ints, span: Ints) -> list[Units]:
    """Return the periods and the columns whose auctions share their arm.

    A split with one large arm seems to have periods if that arm changes overnight. Where the log could as well be the
    start of a switchback whose switches miss some traffic, it is refused.
    """
    runs = find_runs(problem, arm, page)
    if runs is None:
        return list(_columns_that_determine_arm(problem, arm, page, span))
    if runs.is_switchback:
        return [_period_units(problem, runs, span), *_columns_that_determine_arm(problem, arm, page, span)]
    if runs.is_succession:
        # As one arm, the leaders do not hide a column that decides who gets the others.
        merged = np.where(np.isin(arm, runs.leaders), runs.leaders[0], arm)
        return list(_columns_that_determine_arm(problem, merged, page, span))
    raise InputError(
        "unit-unclear",
        f"In {problem.name} the arm with nearly all the traffic changes over time, as in a switchback, yet arms also "
        "ran side by side. Say what drew the arms: --unit auction, which compares them only while they ran together; "
        "--unit period; or --unit COLUMN.",
    )


def _columns_that_determine_arm(problem: Problem, arm: Ints, page: Ints, span: Ints) -> Iterator[Units]:
    """Yield the units of each column whose values keep one arm: for good, or each day, as in a rollout by stages."""
    firsts = first_rows(page)
    day = None if problem.terms.is_totals else problem.auctions.day
    if day is not None and determines_arm(number_groups(day[firsts]), arm[firsts]):
        day = None  # together with such a day, any column would pass

    for name, column in problem.columns.columns.items():
        if not _holds_labels(column, problem) or _SET_BY_THE_ARM.search(fold(name)):
            continue
        codes = problem.columns.categories(name).codes
        known = firsts[codes[firsts] >= 0]
        if len(known) < len(firsts) / 2:
            continue

        value = number_groups(codes)
        is_unit = determines_arm(value[known], arm[known])
        if not is_unit and day is not None:
            value_and_day = number_groups(value, day - day[0])
            is_unit = determines_arm(value_and_day[known], arm[known])
        if is_unit:
            # A page that lacks a value is a unit of its own.
            completed = np.where(codes < 0, codes.max() + 1 + page, codes)
            yield _column_units(name, number_groups(completed), span)


def _holds_labels(column: Column, problem: Problem) -> bool:
    """Return whether a column holds text, or whole numbers that may be ids. A report's numbers are never ids."""
    if isinstance(column, Categories):
        return True
    if problem.terms.is_totals or is_times(column):
        return False
    return not (np.nan_to_num(column) % 1).any()


def _column_units(name: str, number: Ints, span: Ints) -> Units:
    """Return a column's values as units, which are compared within each span."""
    arrivals = np.unique(number, return_index=True)[1]
    early_share = np.mean(arrivals < len(number) / 2)
    are_fixed = bool(early_share > _EARLY_SHARE)
    return Units(name, number, span, stratum=span, exposure=np.ones(len(arrivals)), are_fixed=are_fixed)


def _period_units(problem: Problem, runs: Runs, span: Ints) -> Units:
    """Return the periods of a switchback, stratified so that like hours and like days are compared."""
    timestamps = problem.auctions.timestamps
    edges = runs.period_edges()
    period = np.searchsorted(edges, timestamps, "right") - 1
    used, number = np.unique(period, return_inverse=True)

    days = (timestamps[-1] - timestamps[0]) / DAY
    time_of_day = timestamps % DAY
    unstratified = np.zeros(len(timestamps), np.int64)
    hour = time_of_day // _HOUR if days >= _DAYS_FOR_HOURS else unstratified
    weekend = on_weekend(timestamps // DAY).astype(np.int64) if days >= _DAYS_FOR_WEEKENDS else unstratified

    # Dates alone do not show how long a period ran.
    lengths = np.diff(edges)
    exposure = lengths[used] / np.median(lengths) if time_of_day.any() else np.ones(len(used))
    return Units(PERIOD, number, span, stratum=number_groups(hour, weekend), exposure=exposure)


def _report_units(problem: Problem) -> Units:
    """Return the days of a report of totals as units, or its rows if it has only one day.

    A row of totals hides its auctions' spread, so the days show it. Arms are compared within each day and cell.
    """
    day = problem.auctions.day
    span = np.zeros(len(problem), np.int64) if day is None else number_groups(day - day[0])
    shared = [name for name in problem.audit.features if not _SET_BY_THE_ARM.search(fold(name))]
    stratum = number_groups(span, number_cells(problem.with_features(shared)))
    if span.any():
        return Units(PERIOD, number=span, span=span, stratum=stratum)
    return Units("row", number=stratum, span=span, stratum=stratum)


def number_cells(problem: Problem) -> Ints:
    """Number the combinations of the features that are labels, such as each ad unit in each country."""
    columns = [problem.columns.column(name) for name in problem.audit.features]
    return number_rows([column.codes for column in columns if isinstance(column, Categories)], len(problem))


def after_washout(problem: Problem, arm: Ints, unit: str | None) -> Mask:
    """Mark the auctions that count. In a switchback among bidders who react, the day after each switch does not."""
    everything = np.ones(len(arm), np.bool_)
    if problem.campaigns is None or problem.time is None:
        return everything
    units = find_units(problem, arm, unit)
    if not has_daylong_periods(problem, units):
        return everything

    timestamps = problem.auctions.timestamps
    switch_rows, _ = find_switches(units.number, arm)
    switches = timestamps[switch_rows]
    latest_switch = switches[np.searchsorted(switches, timestamps, "right") - 1]
    is_settled = np.asarray(timestamps - latest_switch >= _WASHOUT)

    # Unless its runs can still be found, what is left would pass for a split by auction.
    settled = problem.take(is_settled)
    if not is_settled.any() or find_runs(settled, arm[is_settled], number_pages(settled)) is None:
        raise InputError(
            "empty-log",
            f"{problem.name} is a switchback among bidders who react, and too little is left of it once each period "
            "has had a day to settle. Let it run, with periods of two days.",
        )
    return is_settled


def has_daylong_periods(problem: Problem, units: Units) -> bool:
    """Return whether the units are periods that are long enough for daily budgets to start anew in each."""
    return units.name == PERIOD and bool(np.ptp(problem.auctions.timestamps) / units.count > _ABOUT_A_DAY)
