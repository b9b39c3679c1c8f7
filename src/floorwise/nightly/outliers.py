"""Bounding what any one event can weigh, since anyone can post events to the collector.

Each day is judged by itself, so that its figures never depend on the others.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from floorwise.core.arrays import Floats, Ints
from floorwise.core.dates import DAY
from floorwise.core.findings import Finding
from floorwise.read.log import AuctionLog

_MINUTE = DAY // 1440
_HIGH_QUANTILE = 0.99  # freaks are measured against this, which they are too few to move
_FREAK_BID = 10  # times that quantile of a day's top bids
_MOST_EARNED = 4  # times that quantile of what a day's auctions earn
_BUSY_QUANTILE = 0.95  # of the number of auctions in one post, or in one minute
_BURST = 3  # times that quantile
_ALWAYS_ALLOWED = {1: 6, _MINUTE: 20}  # auctions at one instant, and in one minute
_FEWEST = 50  # bids in a day, from which to tell what is usual


def without_outliers(log: AuctionLog) -> AuctionLog:
    """Leave out auctions with a freak bid, and let a crowded instant or minute count only as a busy one."""
    timestamps = log.auctions.timestamps
    day_starts = np.flatnonzero(np.diff(timestamps // DAY, prepend=-1, append=-1))
    share = np.ones(len(log))
    for start, stop in pairwise(day_starts):
        share[start:stop] = _share_counted(log.top[start:stop], timestamps[start:stop])
    if share.min() == 1:
        return log

    finding = Finding(
        "odd-events",
        "{freaks:,} {auctions} with a freak bid were left out, and {crowded:,} that came in a burst count for less.",
        {"freaks": np.count_nonzero(share == 0), "crowded": np.count_nonzero((share > 0) & (share < 1))},
    )
    weighed = log.with_auctions(replace(log.auctions, weight=log.auctions.weights * share)).take(share > 0)
    still_true = [old for old in log.findings if old.code != "outlier"]
    return replace(weighed, findings=[*still_true, finding])


def winsorise(earned: Floats) -> Floats:
    """Cap what each of a day's auctions earned, so that no one of them decides the day."""
    if not earned.any():
        return earned
    return np.minimum(earned, max(_MOST_EARNED * _high_value(earned), 0.0))


def _high_value(values: Floats) -> float:
    return float(np.quantile(values[values != 0], _HIGH_QUANTILE, method="lower"))


def _share_counted(top: Floats, timestamps: Ints) -> Floats:
    """Return how much each auction of one day counts, from 0 to 1."""
    if np.count_nonzero(top) < _FEWEST:
        return np.ones(len(top))
    share = np.where(top <= _FREAK_BID * _high_value(top), 1.0, 0.0)
    for length, always_allowed in _ALWAYS_ALLOWED.items():
        spell = np.unique(timestamps // length, return_inverse=True)[1]
        sizes = np.bincount(spell, share)
        most = max(_BURST * np.quantile(sizes, _BUSY_QUANTILE, method="lower"), always_allowed)
        share *= np.minimum(most / np.maximum(sizes, 1), 1.0)[spell]
    return share
