"""What the ad server says was earned. A header bid that wins its auction can still lose there."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from floorwise.core.arrays import Ints, number_rows
from floorwise.core.columns import Categories, fold
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.core.prices import as_money
from floorwise.exports.ad_manager import ARM_KEY, arm_value
from floorwise.nightly.settings import ReportSettings
from floorwise.read.columns.headings import heading
from floorwise.read.log import AuctionLog
from floorwise.read.options import LogOptions, log_options
from floorwise.read.reports.rows import dated_rows
from floorwise.replay.replay import Outcome

NOT_REPORTED = "The ad server's report lacks this day."
_EMPTY_REVENUE = "The report has an empty revenue. Export it again once that is in, or write 0 if there was none."
_SLOT_COLUMNS = ("adunitcode", "gptslot", "adunit")
_FEWEST = 100  # auctions of an arm, which must have earned something
_PLAUSIBLE = 20  # times what the bids would have paid, or that many times less
_UNMATCHED = 0.02  # of a day's money


class Doubtful(Exception):
    """Why a day's report cannot be used."""


class Shared(NamedTuple):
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
        quarters, index = np.unique(timestamps // (DAY // 96), return_inverse=True)
        local = (datetime.fromtimestamp(900 * quarter, zone).date() for quarter in quarters.tolist())
        return np.array(list(local), "M8[D]").astype(np.int64)[index]

    def shared_out(self, log: AuctionLog, day: int, replayed: Outcome) -> Shared:
        """Share a day's money among its auctions, in proportion to what the bids would have paid."""
        if why := self.fault or self.faults.get(day) or (day not in self.days and NOT_REPORTED):
            raise Doubtful(why)
        assert log.auctions.arm is not None
        money = self.days[day]
        weight = log.auctions.weights * as_money(1 / log.sample_share, log.price_unit)
        arms = Categories.from_codes(log.auctions.arm.codes, map(arm_value, log.auctions.arm.levels)).compacted()
        units = _units(log, {unit for _, unit in money})
        basis = replayed.earned + 1e-9 * (replayed.earned.mean() or 1.0)
        earned = np.zeros(len(log))
        unmatched = 0.0
        for at, arm in enumerate(arms.levels):
            rows = arms.codes == at
            own = {unit: amount for (value, unit), amount in money.items() if value == arm}
            if not own and rows.sum() >= _FEWEST:
                raise Doubtful(
                    f"The report has no row for {ARM_KEY}={arm}. Check that this value is defined in the ad server."
                )
            unit = units.codes[rows] + 1
            bases = np.bincount(unit, weight[rows] * basis[rows], len(units.levels) + 1)
            amounts = np.array([0.0, *(own.get(name, 0.0) for name in units.levels)]) * (bases > 0)
            rest = sum(own.values()) - amounts.sum()
            unmatched += rest * bool(units.levels)
            earned[rows] = basis[rows] * ((amounts / np.maximum(bases, 1e-300))[unit] + rest / bases.sum())
        ratio = float(earned.sum() / basis.sum())
        if not 1 / _PLAUSIBLE < ratio < _PLAUSIBLE:
            raise Doubtful(
                f"The report has {ratio:.3g} times what the bids would have paid. Check its unit and currency."
            )
        share = unmatched / sum(money.values())
        remark = f"{share:.0%} of the report's money is for ad units that the log lacks, and was spread over each arm."
        extra_variance = 1 + abs(1 - ratio) / ratio * float(np.mean(basis**2) / (basis.var() or math.inf))
        return Shared(Outcome(earned, replayed.sold), extra_variance, remark if share > _UNMATCHED else None)


def _units(log: AuctionLog, known: set[str]) -> Categories:
    """Return the log's ad units as the report names them, from whichever column matches."""
    for name in (name for name in log.columns.columns if fold(name) in _SLOT_COLUMNS):
        column = log.columns.categories(name)
        units = Categories.from_codes(column.codes, map(_unit_name, column.levels))
        if known & set(units.levels):
            return units
    return Categories(np.full(len(log), -1, np.int32), [])


def _unit_name(text: str) -> str:
    """A report writes the path /123/news/top as "news » top", perhaps with ids in brackets."""
    return re.sub(r"\s*[»>]\s*", "/", re.sub(r"^/\d+/|\s*\(\d+\)", "", text.lower()))


def _own_value(cell: str) -> str:
    """Return the arm in a cell such as ``layout=wide;fw_arm=control``, or nothing if it has only other keys."""
    pairs = (pair.strip().rpartition("=") for pair in cell.split(";"))
    return next((arm_value(value) for key, _, value in pairs if key.lower() in ("", ARM_KEY) and value.strip("-")), "")


def revenue_report(settings: ReportSettings, options: LogOptions) -> RevenueReport:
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
    values = [*map(_own_value, arms.levels), ""]
    places = [*map(_unit_name, units.levels), ""]
    timestamps = rows.timestamps[rows.used]
    revenue = rows.numbers["revenue"][rows.used]
    day = RevenueReport(settings).days_of(timestamps) if (timestamps % DAY).any() else timestamps // DAY
    is_ours = np.array(list(map(bool, values)))[arms.codes]
    not_in_yet = dict.fromkeys(day[np.isnan(revenue) & is_ours].tolist(), _EMPTY_REVENUE)
    result = RevenueReport(settings, faults=not_in_yet | rows.faults())
    group = number_rows([day - day.min(), arms.codes, units.codes], len(table))
    for row, amount in zip(np.unique(group, return_index=True)[1], np.bincount(group, revenue).tolist(), strict=True):
        if value := values[arms.codes[row]]:
            sums = result.days.setdefault(int(day[row]), {})
            key = value, places[units.codes[row]]
            sums[key] = sums.get(key, 0.0) + amount
    return result
