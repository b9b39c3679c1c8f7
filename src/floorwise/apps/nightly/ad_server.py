"""What the ad server says was earned. A header bid that wins its auction can still lose there."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from floorwise.apps.nightly.settings import ReportSettings
from floorwise.core.columns import fold
from floorwise.core.dates import DAY, NOT_A_TIME
from floorwise.core.errors import InputError
from floorwise.core.prices import as_money
from floorwise.policy.rules import number_rows
from floorwise.read.cells import by_text, text_at
from floorwise.read.filler import filler_rows
from floorwise.read.log import AuctionLog
from floorwise.read.numbers import NumberSpelling, read_numbers
from floorwise.read.options import LogOptions, log_options
from floorwise.read.reading import opened
from floorwise.read.survey import sample_of
from floorwise.read.times import time_spelling
from floorwise.replay.replay import Outcome

_CHUNK_ROWS = 1 << 16
_NOTHING_EARNED = ("", "-")  # a word such as n/a says that the sum is unknown, and is never read as 0


@dataclass(frozen=True)
class RevenueReport:
    """Money by day, and then by arm and ad unit. ``offset`` turns a time in UTC into the report's."""

    days: dict[int, dict[tuple[str, str], float]]
    offset: int

    def shared_out(self, log: AuctionLog, day: int, replayed: Outcome) -> tuple[Outcome, float]:
        """Share a day's money among its auctions, in proportion to what the bids would have paid.

        Also return a factor on the variance, for the luck in the ad server that these shares smooth over.
        """
        arm = log.auctions.arm
        money = self.days[day]
        weight = log.auctions.weights
        assert arm is not None
        known = {unit for _, unit in money}
        columns = (
            log.columns.categories(name)
            for name in log.columns.columns
            if fold(name) in ("adunitcode", "gptslot", "adunit")
        )
        units = next((column for column in columns if known & {level.lower() for level in column.levels}), None)
        sums = defaultdict[tuple[str, str], float](float)
        for (name, unit), amount in money.items():
            sums[name, unit if units else ""] += amount
        cell = number_rows([arm.codes, *([units.codes] if units else [])], len(log))
        firsts = np.unique(cell, return_index=True)[1]
        keys = [
            (_key_value(arm.levels[arm.codes[at]]), [*units.levels, ""][units.codes[at]].lower() if units else "")
            for at in firsts
        ]
        if absent := {name for (name, _), count in zip(keys, np.bincount(cell), strict=True) if count >= 100} - {
            name for name, _ in sums
        }:
            raise InputError(
                "revenue-mismatch",
                f"The revenue report has no row for the arm {min(absent)!r} on {np.datetime64(day, 'D')}. Check that "
                f"the page "
                "sets the key-value, and that the ad server reports on it.",
            )
        total = np.array([sums[key] for key in keys]) / as_money(1 / log.sample_share, log.price_unit)
        basis = replayed.earned + 1e-9 * (replayed.earned.mean() or 1.0)
        earned = basis * (total / np.bincount(cell, weight * basis))[cell]
        ratio = float(np.clip(earned.sum() / basis.sum(), 0.01, 100))
        return Outcome(earned, replayed.sold), 1 + abs(1 - ratio) / ratio * float(
            np.mean(basis**2) / (basis.var() or math.inf)
        )


def _key_value(arm: str) -> str:
    """Return an arm's name as the page's script gives it to the ad server, which allows few characters."""
    return re.sub(r"[^a-z0-9_.-]", "", arm.lower().rpartition("=")[2])[:40]


def read_report(settings: ReportSettings, options: LogOptions) -> RevenueReport:
    """Read the report, and add it up by day, arm and ad unit."""
    files = options.files
    plain = log_options({"decimal": files.decimal, "date_order": files.date_order, "format": "table"})
    days = defaultdict[int, defaultdict[tuple[str, str], float]](lambda: defaultdict(float))
    with opened(settings.files, plain) as raw:
        sample = sample_of(raw, raw.chunks(_CHUNK_ROWS), [])
        day, arm, revenue = (
            raw.need(getattr(settings, name), f"[revenue] {name}") for name in ("day", "arm", "revenue")
        )
        unit = raw.need(settings.ad_unit, "[revenue] ad_unit") if settings.ad_unit else None
        mark = NumberSpelling(sample, files.decimal).mark(revenue)
        times = time_spelling(sample, day, files.date_order)
        for cells in raw.chunks(_CHUNK_ROWS):
            ticks = times.read(cells[day])
            money = read_numbers(cells[revenue], mark, _NOTHING_EARNED)
            is_data = ~np.any(list(filler_rows(cells, raw.columns, [], ticks == NOT_A_TIME).values()), axis=0)
            for row in np.flatnonzero(
                is_data & ((ticks == NOT_A_TIME) | ~(np.isfinite(money.values) | money.is_empty))
            )[:1]:
                column, what = (day, "day") if ticks[row] == NOT_A_TIME else (revenue, "sum of money")
                cell = text_at(cells[column], row)[:60]
                place = raw.place(cells.numbers[row])
                raise InputError(
                    "bad-column", f"{place}: {column.name} is {cell!r}, which is no {what}. Mend that row."
                )
            arms = by_text(cells[arm], _key_value, object)
            units = by_text(cells[unit], str.lower, object) if unit else np.full(len(cells), "")
            columns = (ticks // DAY, arms, units, np.nan_to_num(money.values))
            for index, name, place, amount in zip(*(values[is_data].tolist() for values in columns), strict=True):
                days[index][name, place] += amount
    return RevenueReport({index: dict(sums) for index, sums in days.items()}, round(settings.utc_offset * DAY / 24))
