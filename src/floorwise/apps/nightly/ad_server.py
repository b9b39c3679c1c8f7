"""What the ad server says was earned. A header bid that wins its auction can still lose there."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from floorwise.apps.nightly.settings import ReportSettings
from floorwise.core.columns import DAY, fold
from floorwise.core.errors import InputError
from floorwise.core.prices import as_money
from floorwise.policy.rules import number_rows
from floorwise.read.database import database
from floorwise.read.log import AuctionLog
from floorwise.read.numbers import NO_PRICE, NumberReader, is_empty
from floorwise.read.options import LogOptions, log_options
from floorwise.read.query import filler_rows
from floorwise.read.raw_table import load_raw
from floorwise.read.remote import fetched
from floorwise.read.times import time_sql
from floorwise.replay.replay import Outcome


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
    plain = log_options({"decimal": options.files.decimal, "date_order": options.files.date_order, "format": "table"})
    with fetched(settings.files, plain) as local, database(options.resources.memory_limit) as db:
        raw = load_raw(db, local, plain)
        day, arm, revenue = (
            raw.need(getattr(settings, name), f"[revenue] {name}") for name in ("day", "arm", "revenue")
        )
        unit = raw.need(settings.ad_unit, "[revenue] ad_unit").text if settings.ad_unit else "''"
        money = NumberReader(raw, plain.files.decimal).sql(revenue)
        ticks = time_sql(raw, day, plain.files.date_order)
        rows = f"FROM raw WHERE NOT coalesce({' OR '.join(f'({test})' for test in filler_rows(raw))}, false)"
        faulty = f"({ticks} IS NULL OR (NOT coalesce(isfinite({money}), false) AND NOT {is_empty(revenue, NO_PRICE)}))"
        for (rowid,) in db.rows(f"SELECT rowid {rows} AND {faulty} LIMIT 1"):
            raise InputError(
                "bad-column",
                f"{raw.place(rowid)}: {day.name} is no day, or {revenue.name} is no sum of money. Mend that row.",
            )
        days = defaultdict[int, defaultdict[tuple[str, str], float]](lambda: defaultdict(float))
        for index, name, place, amount in db.rows(
            f"SELECT {ticks} // {DAY}, coalesce({arm.text}, ''), lower(coalesce({unit}, '')), coalesce(sum({money}), "
            f"0) {rows} GROUP BY ALL"
        ):
            days[index][_key_value(name), place] += amount
    return RevenueReport({index: dict(sums) for index, sums in days.items()}, round(settings.utc_offset * DAY / 24))
