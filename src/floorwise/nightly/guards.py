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
from floorwise.nightly.states import Memory, Norms
from floorwise.read.log import AuctionLog
from floorwise.read.reports.report import Report

_SPELL = DAY // 144  # ten minutes
_FEWEST_SPELLS = 48  # from which to tell what a busy one is
_BUSY_QUANTILE = 0.9
_BURST = 10  # times the auctions of a busy spell
_BURST_SHARE = 0.02  # of the new auctions. A smaller burst cannot move floors
_BURST_AUCTIONS = 100  # nor can one of fewer auctions
SHORTEST_SPAN = 1 / 24  # days, from which the traffic of a day is worked out
_LEAST_TO_COMPARE = DAY // 2  # of logs before the last day
_IN_USE = 0.05  # of the auctions must have had a column for it to be missed
_ALL_BUT_GONE = 0.1  # times that share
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
        present[name] = column.codes >= 0 if isinstance(column, Categories) else column == column  # not NaN or NaT
    days = max(min(stop - start, stop - first) / DAY, SHORTEST_SPAN)
    prices = part.prices[part.prices > 0]
    return Norms(
        daily_auctions=float(traffic / days),
        typical_bid=float(np.median(prices)) if len(prices) else 0.0,
        currency=log.currency,
        filled={name: float(rows.mean()) for name, rows in present.items()},
    )


def check_norms(log: AuctionLog | Report, memory: Memory, settings: Settings, needed: Collection[str]) -> None:
    """Compare the last 24 hours with the days before them, and with the last good night."""
    seen = memory.logs
    if isinstance(log, AuctionLog):
        _check_burst(log.auctions, since=max(seen.until or 0, seen.usual_since or 0))
        if memory.releases.stack:
            _check_floored(log.auctions, seen.usual_since or 0)

    timestamps = timestamps_of(log)
    last = int(timestamps[-1])
    today = norms_of(log, last - DAY, last)
    assert today is not None
    if seen.norms is not None:
        _compare(today, seen.norms, settings, needed)
    first = max(int(timestamps[0]) - 1, seen.usual_since or 0)
    earlier = norms_of(log, first, last - DAY)
    if earlier is not None and last - DAY - first > _LEAST_TO_COMPARE:
        _compare(today, earlier, settings, needed)


def _compare(today: Norms, usual: Norms, settings: Settings, needed: Collection[str]) -> None:
    def refusal(code: str, cause: str) -> CheckFailed:
        return CheckFailed(code, f"The last day of the logs {cause}. {_RESUME}")

    if today.currency != usual.currency:
        raise refusal("new-currency", f"is in {today.currency}, where it was in {usual.currency}")
    if today.daily_auctions < settings.min_volume * usual.daily_auctions:
        cause = f"has {today.daily_auctions:,.0f} auctions, where {usual.daily_auctions:,.0f} are usual"
        raise refusal("volume-collapse", cause)
    shift = today.typical_bid / usual.typical_bid if usual.typical_bid else 1.0
    if not 1 / settings.max_price_shift <= shift <= settings.max_price_shift:
        raise refusal("price-shift", f"has bids {shift:.3g} times the usual. Check their unit")

    needed = set(map(fold, needed))
    for name, share in usual.filled.items():
        if fold(name) in needed and share > _IN_USE and today.filled.get(name, 0.0) < _ALL_BUT_GONE * share:
            raise refusal("missing-column", f"has hardly any {name}, where earlier days do")


def _check_floored(auctions: Auctions, usual_since: int) -> None:
    """Refuse a day on which many more pages ran without the floors than on the day before."""
    timestamps = auctions.timestamps
    is_last_day = timestamps > max(timestamps[-1] - DAY, usual_since)
    is_day_before = ~is_last_day & (timestamps > max(timestamps[-1] - 2 * DAY, usual_since))
    if not (is_last_day.any() and is_day_before.any()):
        return
    is_unfloored = auctions.in_arms(NOT_FLOORED)
    share = is_unfloored[is_last_day].mean()
    share_before = is_unfloored[is_day_before].mean()
    if share > share_before + _UNFLOORED:
        raise CheckFailed(
            "unfloored",
            f"{share:.0%} of the last day's auctions ran without the floors, where {share_before:.0%} did the day "
            f"before. Check that pages can fetch them in time. {_RESUME}",
        )


def _check_burst(auctions: Auctions, since: int) -> None:
    """Refuse ten minutes with ten times the auctions of a busy spell, as forged events would bring."""
    spells, spell = np.unique(auctions.timestamps // _SPELL, return_inverse=True)
    if len(spells) < _FEWEST_SPELLS:
        return
    weight = auctions.weights / np.median(auctions.weights)
    counts = np.bincount(spell, weight)
    new_counts = np.bincount(spell, weight * (auctions.timestamps > since))
    most = max(_BURST * np.quantile(counts, _BUSY_QUANTILE), _BURST_SHARE * new_counts.sum(), _BURST_AUCTIONS)
    if new_counts.max() > most:
        start = np.datetime64(int(spells[new_counts.argmax()]) * _SPELL, "us").astype("M8[m]")
        raise CheckFailed(
            "burst",
            f"{new_counts.max():,.0f} auctions came in the ten minutes from {start}Z, where {np.median(counts):,.0f} "
            f"are usual. They may be forged: move their file away. {_RESUME}",
        )
