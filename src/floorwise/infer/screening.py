"""Keeping a fit on a very wide log to the columns that say something about prices."""

from __future__ import annotations

import numpy as np

from floorwise.core.columns import Categories, is_times
from floorwise.infer.level.features import chance_of_spread
from floorwise.logs.log import AuctionLog

_ALWAYS_KEPT = 100


def telling_features(log: AuctionLog) -> list[str]:
    """Return the log's features. Of more than 100, keep the best 100, and any others that clearly move prices."""
    names = log.audit.features
    if len(names) <= _ALWAYS_KEPT:
        return names
    rows = slice(None, None, 1 + len(log) // 50_000)
    unit = float(np.mean(log.top[rows])) or 1.0
    prices = [bids[rows] / (bids[rows] + unit) for bids in (log.top, log.second)]

    def chance(name: str) -> float:
        """Return how likely it is that a useless column would part prices as well."""
        column = log.columns.column(name)[rows]
        if isinstance(column, Categories):
            groups: np.ndarray = column.codes + 1
        elif is_times(column):
            return 0.0
        else:
            values = np.nan_to_num(np.asarray(column, np.float64), nan=-np.inf)
            groups = np.searchsorted(np.quantile(values, np.linspace(0.1, 0.9, 9), method="nearest"), values)
        return min(chance_of_spread(each, groups) for each in prices)

    chances = np.array([*map(chance, names)])
    kept = (np.argsort(np.argsort(chances, kind="stable")) < _ALWAYS_KEPT) | (chances < 1e-4)
    return [name for name, is_kept in zip(names, kept, strict=True) if is_kept]
