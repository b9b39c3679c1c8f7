"""Refusing a day whose logs are too unlike those of the days before."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from floorwise.auction.auctions import NOT_FLOORED, Auctions
from floorwise.core.arrays import Ints
from floorwise.core.columns import Categories, fold
from floorwise.core.dates import DAY
from floorwise.core.errors import CheckFailed
from floorwise.nightly.settings import Settings
from floorwise.nightly.store import Memory, Norms
from floorwise.read.log import AuctionLog
from floorwise.read.reports.report import Report

_SPELL = DAY // 144
_UNFLOORED = 0.3  # of the auctions, by which those without floors may grow in a day
_RESUME = "If that is right, run once with --resume."


def timestamps_of(log: AuctionLog | Report) -> Ints:
    """Return the time of each auction, or of each row of a report."""
    return log.timestamps if isinstance(log, Report) else log.auctions.timestamps


def norms_of(log: AuctionLog | Report, start: int, stop: int) -> Norms | None:
    """Describe the traffic after ``start`` and up to ``stop``, if there is any."""
    timestamps = timestamps_of(log)
    part = log.take((timestamps > start) & (timestamps <= stop))
    if not len(part):
        return None
    present = {"floor": np.zeros(1, np.bool_) if part.floor is None else part.floor > 0}
    if isinstance(part, Report):
        first = timestamps[0] - DAY  # a row is a whole day
        traffic = part.requests.sum()
        columns = part.labels.columns
    else:
        first = timestamps[0]
        traffic = part.auctions.weights.sum() / part.sample_share
        columns = part.columns.columns | ({"arm": part.auctions.arm} if part.auctions.arm else {})
        present = {"second bid": part.second > 0} | present
    for name, column in columns.items():
        present[name] = column.codes >= 0 if isinstance(column, Categories) else column == column
    days = max(min(stop - start, stop - first) / DAY, 1 / 24)
    prices = part.prices[part.prices > 0]
    return Norms(
        daily_auctions=float(traffic / days),
        typical_bid=float(np.median(prices)) if len(prices) else 0.0,
        currency=log.currency,
        filled={name: float(rows.mean()) for name, rows in present.items()},
    )


def check_norms(log: AuctionLog | Report, memory: Memory, settings: Settings, needed: Collection[str]) -> None:
    """Compare the last 24 hours with the days before them, and with the last good night."""
    timestamps = timestamps_of(log)
    last = int(timestamps[-1])
    today = norms_of(log, last - DAY, last)
    assert today is not None
    if isinstance(log, AuctionLog):
        _check_burst(log.auctions, max(memory.seen_until or 0, memory.usual_since or 0))
        _check_floored(log, memory)
    first = max(int(timestamps[0]) - 1, memory.usual_since or int(timestamps[0]) - 1)
    earlier = norms_of(log, first, last - DAY) if first < last - 1.5 * DAY else None
    for usual in filter(None, (memory.norms, earlier)):
        shift = today.typical_bid / usual.typical_bid if usual.typical_bid else 1.0
        lost = [
            name
            for name, share in usual.filled.items()
            if fold(name) in map(fold, needed) and share > 0.05 and today.filled.get(name, 0.0) < share / 10
        ]
        if today.currency != usual.currency:
            code = "new-currency"
            cause = f"is in {today.currency}, where it was in {usual.currency}"
        elif today.daily_auctions < settings.min_volume * usual.daily_auctions:
            code = "volume-collapse"
            cause = f"has {today.daily_auctions:,.0f} auctions, where {usual.daily_auctions:,.0f} are usual"
        elif not 1 / settings.max_price_shift <= shift <= settings.max_price_shift:
            code = "price-shift"
            cause = f"has bids {shift:.3g} times the usual. Check their unit"
        elif lost:
            code = "missing-column"
            cause = f"has hardly any {lost[0]}, where earlier days do"
        else:
            continue
        raise CheckFailed(code, f"The last day of the logs {cause}. {_RESUME}")


def _check_floored(log: AuctionLog, memory: Memory) -> None:
    """Refuse a day on which most pages ran without the floors, if they ran with them before."""
    timestamps = log.auctions.timestamps
    is_new = timestamps > max(timestamps[-1] - DAY, memory.usual_since or 0)
    without = log.auctions.in_arms(NOT_FLOORED)
    before = ~is_new & (timestamps > max(timestamps[-1] - 2 * DAY, memory.usual_since or 0))
    if (
        memory.releases
        and before.any()
        and is_new.any()
        and without[is_new].mean() > without[before].mean() + _UNFLOORED
    ):
        raise CheckFailed(
            "unfloored",
            f"{without[is_new].mean():.0%} of the last day's auctions ran without the floors, where "
            f"{without[before].mean():.0%} did the day before. Check that pages can fetch them in time. {_RESUME}",
        )


def _check_burst(auctions: Auctions, since: int) -> None:
    """Refuse ten minutes with ten times the auctions of a busy spell, as forged events would bring."""
    starts, spell = np.unique(auctions.timestamps // _SPELL, return_inverse=True)
    weight = auctions.weights / np.median(auctions.weights)
    usual = np.bincount(spell, weight)
    counts = np.bincount(spell, weight * (auctions.timestamps > since))
    if len(usual) >= 48 and counts.max() > max(10 * np.quantile(usual, 0.9), 0.02 * counts.sum(), 100):
        when = np.datetime64(int(starts[counts.argmax()]) * _SPELL, "us").astype("M8[m]")
        raise CheckFailed(
            "burst",
            f"{counts.max():,.0f} auctions came in the ten minutes from {when}Z, where {np.median(usual):,.0f} are "
            f"usual. They may be "
            f"forged: move their file away. {_RESUME}",
        )
