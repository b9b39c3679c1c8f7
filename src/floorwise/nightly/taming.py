"""Bounding what any one event can weigh.

Each day is judged by itself, so that its figures never depend on the others.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.core.dates import DAY
from floorwise.core.findings import Finding
from floorwise.read.log import AuctionLog

_MINUTE = DAY // 1440
_FREAK = 10  # times the day's 99th percentile of top bids
_BUSY = 3  # times the 95th percentile of the auctions in one post, or in one minute
_ALWAYS_ALLOWED = {1: 6, _MINUTE: 20}  # auctions at one instant, and in one minute
_FEWEST = 50


def tamed(log: AuctionLog) -> AuctionLog:
    """Leave out auctions with a freak bid, and let a crowded instant or minute count only as a busy one."""
    timestamps = log.auctions.timestamps
    share = np.ones(len(log))
    starts = np.flatnonzero(np.diff(timestamps // DAY, prepend=-1, append=-1))
    for day in map(slice, starts, starts[1:]):
        top = log.top[day]
        if np.count_nonzero(top) < _FEWEST:
            continue
        share[day] = top <= _FREAK * np.quantile(top[top > 0], 0.99, method="lower")
        for length, least in _ALWAYS_ALLOWED.items():
            spell = np.unique(timestamps[day] // length, return_inverse=True)[1]
            sizes = np.bincount(spell, share[day])
            most = max(_BUSY * np.quantile(sizes, 0.95, method="lower"), least)
            share[day] *= np.minimum(most / np.maximum(sizes, 1), 1.0)[spell]
    if share.min() == 1:
        return log
    finding = Finding(
        "odd-events",
        "{freaks:,} {auctions} with a freak bid were left out, and {crowded:,} that came in a burst count for less.",
        {"freaks": np.count_nonzero(share == 0), "crowded": np.count_nonzero((share > 0) & (share < 1))},
    )
    weighed = log.with_auctions(replace(log.auctions, weight=log.auctions.weights * share)).take(share > 0)
    return replace(weighed, findings=[*(old for old in log.findings if old.code != "outlier"), finding])
