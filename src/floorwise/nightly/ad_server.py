"""What the ad server says was earned. A header bid that wins its auction can still lose there."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from floorwise.core.arrays import Floats, Ints, number_rows
from floorwise.core.callers import Caller, called_by, keys_of
from floorwise.core.columns import Categories, fold
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.core.prices import as_money
from floorwise.exports.ad_manager import ARM_KEY, arm_value
from floorwise.nightly.settings import ReportSettings
from floorwise.read.columns.headings import heading
from floorwise.read.log import AuctionLog
from floorwise.read.options import SPELLING, LogOptions, log_options
from floorwise.read.reports.rows import dated_rows
from floorwise.replay.replay import Outcome

NOT_REPORTED = "The ad server's report lacks this day."
_EMPTY_REVENUE = "The report has an empty revenue. Export it again once that is in, or write 0 if there was none."
_NO_UNIT_MATCHES = (
    "None of the report's ad units matches one in the log, so its money was spread over each arm. Check that both "
    "name them alike."
)
_SLOT_COLUMNS = ("adunitcode", "gptslot", "adunit")
_MIN_AUCTIONS = 100  # an arm with so many must have earned something
_MAX_RATIO = 20  # of the report's money to what the bids would have paid, either way
_MAX_UNMATCHED_SHARE = 0.02  # of a day's money, beyond which ad units that the log lacks get a remark
_MIN_BASIS = 1e-9  # of the mean payment, so that money can be shared even among auctions that no bid won
_QUARTER_HOUR = 900  # seconds. Every time zone's offset is a multiple of it


class UnusableDay(Exception):
    """Why a day's report cannot be used."""


class Allocation(NamedTuple):
    """A day's money by auction, a factor on its variance for the luck that this smooths over, and a remark."""

    outcome: Outcome
    extra_variance: float
    remark: str | None


@dataclass(frozen=True)
class RevenueReport:
    """Money by day, and then by the arm's value and the ad unit.

    Attributes
    ----------
    faults, fault
        What is wrong with some days, and with the whole report.
    """

    settings: ReportSettings
    days: dict[int, dict[tuple[str, str], float]] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)
    fault: str | None = None

    def days_of(self, timestamps: Ints) -> Ints:
        """Return the report's day for each time."""
        if self.settings.time_zone is None:
            return (timestamps + round(self.settings.utc_offset * DAY / 24)) // DAY
        zone = ZoneInfo(self.settings.time_zone)
        quarters, index = np.unique(timestamps // (_QUARTER_HOUR * 10**6), return_inverse=True)
        dates = [datetime.fromtimestamp(_QUARTER_HOUR * quarter, zone).date() for quarter in quarters.tolist()]
        return np.array(dates, "M8[D]").astype(np.int64)[index]

    def allocate(self, log: AuctionLog, day: int, replayed: Outcome) -> Allocation:
        """Share a day's money among its auctions, in proportion to what the bids would have paid."""
        fault = self.fault or self.faults.get(day)
        if fault:
            raise UnusableDay(fault)
        if day not in self.days:
            raise UnusableDay(NOT_REPORTED)

        money = self.days[day]
        basis = replayed.earned + _MIN_BASIS * (replayed.earned.mean() or 1.0)
        reported_units = {unit for _, unit in money if unit}
        units = _ad_units(log, reported_units)
        earned, unmatched = _allocate(money, log, units, basis)
        ratio = float(earned.sum() / basis.sum())
        if not 1 / _MAX_RATIO < ratio < _MAX_RATIO:
            raise UnusableDay(
                f"The report has {ratio:.3g} times what the bids would have paid. Check its unit and currency."
            )

        remark = None
        share = unmatched / sum(money.values())
        if reported_units and not units.levels:
            remark = _NO_UNIT_MATCHES
        elif share > _MAX_UNMATCHED_SHARE:
            remark = (
                f"{share:.0%} of the report's money is for ad units that the log lacks, and was spread over each arm."
            )

        # If each winning bid is served with the chance `ratio`, that luck adds this to the variance of the bids.
        extra_variance = 1 + abs(1 - ratio) / ratio * float(np.mean(basis**2) / (basis.var() or math.inf))
        return Allocation(Outcome(earned, replayed.sold), extra_variance, remark)


def _allocate(
    money: dict[tuple[str, str], float], log: AuctionLog, units: Categories, basis: Floats
) -> tuple[Floats, float]:
    """Return each auction's part of its arm's and ad unit's money, and the sum that matched no ad unit of the log.

    Parts are in proportion to ``basis``. Money that matches no ad unit is spread over its whole arm.
    """
    assert log.auctions.arm is not None
    weight = log.auctions.weights * as_money(1 / log.sample_share, log.price_unit)
    arms = Categories.from_codes(log.auctions.arm.codes, map(arm_value, log.auctions.arm.levels)).compacted()

    earned = np.zeros(len(log))
    unmatched = 0.0
    for code, arm in enumerate(arms.levels):
        rows = arms.codes == code
        by_unit = {unit: amount for (value, unit), amount in money.items() if value == arm}
        if not by_unit and rows.sum() >= _MIN_AUCTIONS:
            raise UnusableDay(
                f"The report has no row for {ARM_KEY}={arm}. Check that this value is defined in the ad server."
            )

        unit = units.codes[rows] + 1  # 0 stands for no ad unit
        bases = np.bincount(unit, weight[rows] * basis[rows], len(units.levels) + 1)
        amounts = np.array([0.0, *(by_unit.get(name, 0.0) for name in units.levels)]) * (bases > 0)
        rates = amounts / np.maximum(bases, 1e-300)
        rest = sum(by_unit.values()) - amounts.sum()
        earned[rows] = basis[rows] * (rates[unit] + rest / bases.sum())
        if units.levels:
            unmatched += rest
    return earned, unmatched


def _ad_units(log: AuctionLog, known: set[str]) -> Categories:
    """Return the log's ad units as the report names them, from whichever column matches."""
    candidates = [name for name in log.columns.columns if fold(name) in _SLOT_COLUMNS]
    for name in candidates:
        column = log.columns.categories(name)
        units = Categories.from_codes(column.codes, map(_unit_name, column.levels))
        if known & set(units.levels):
            return units
    return Categories(np.full(len(log), -1, np.int32), [])


def _unit_name(text: str) -> str:
    """Return an ad unit's name in one spelling. A report writes /123/news/top as "news » top", perhaps with ids.

    A child publisher's path starts with two network codes, as in /123,456/news/top.
    """
    without_ids = re.sub(r"^/\d+(?:,\d+)?/|\s*\(\d+\)", "", text.lower())
    return re.sub(r"\s*[»>]\s*", "/", without_ids)


def _arm_in(cell: str) -> str:
    """Return the arm in a cell such as ``layout=wide;fw_arm=control``, or nothing if it has only other keys."""
    for pair in cell.split(";"):
        key, _, value = pair.strip().rpartition("=")
        if key.lower() in ("", ARM_KEY) and value.strip("-"):
            return arm_value(value)
    return ""


#: The revenue report has keys of its own for its columns, and shares only its spelling with the logs.
_REVENUE_TABLE = Caller(keys_of(SPELLING, "log") | keys_of(("arm", "revenue"), "revenue") | {"--time": "[revenue] day"})


@called_by(_REVENUE_TABLE)
def read_revenue_report(settings: ReportSettings, options: LogOptions) -> RevenueReport:
    """Read the report, and add it up by day, arm and ad unit. One that cannot be read has a ``fault``."""
    names = {"time": settings.day, "arm": settings.arm, "revenue": settings.revenue}
    spelling = log_options(options.files.spelling)
    codes = [settings.ad_unit] if settings.ad_unit else []
    try:
        with dated_rows(settings.files, spelling, names, ("arm", "revenue"), settings.micros, codes) as rows:
            table = rows.label_table(rows.labels.cells)
        arms = table.categories("arm")
        usual = (name for name in table.columns if heading(name) in ("adunit", "adunitname", *_SLOT_COLUMNS))
        unit = settings.ad_unit or next(usual, None)
        units = table.categories(unit) if unit else Categories(np.full(len(table), -1, np.int32), [])
    except InputError as error:
        return RevenueReport(settings, fault=error.message)

    # The last entry of each list serves the code -1 of an empty cell.
    arm_names = [*map(_arm_in, arms.levels), ""]
    unit_names = [*map(_unit_name, units.levels), ""]
    timestamps = rows.timestamps[rows.used]
    revenue = rows.numbers["revenue"][rows.used]
    has_times = (timestamps % DAY).any()  # plain dates are the report's days already
    day = RevenueReport(settings).days_of(timestamps) if has_times else timestamps // DAY

    has_arm = np.array([bool(name) for name in arm_names])[arms.codes]
    not_in_yet = dict.fromkeys(day[np.isnan(revenue) & has_arm].tolist(), _EMPTY_REVENUE)
    report = RevenueReport(settings, faults=not_in_yet | rows.faults())

    group = number_rows([day - day.min(), arms.codes, units.codes], len(table))
    _, first_rows = np.unique(group, return_index=True)
    for row, amount in zip(first_rows, np.bincount(group, revenue).tolist(), strict=True):
        if has_arm[row]:
            sums = report.days.setdefault(int(day[row]), {})
            key = arm_names[arms.codes[row]], unit_names[units.codes[row]]
            sums[key] = sums.get(key, 0.0) + amount
    return report
