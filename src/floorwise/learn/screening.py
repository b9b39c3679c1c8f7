"""Keeping a fit on a very wide log to the columns that say something about prices."""

from __future__ import annotations

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.features import chance_of_spread, usable_features
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, Column, Table, is_times
from floorwise.read.log import AuctionLog

_ALWAYS_KEPT = 100


def informative_features(log: AuctionLog) -> list[str]:
    """Return the log's features. Of more than 100, keep the best 100, and any others that clearly move prices."""
    names = log.audit.features
    if len(names) <= _ALWAYS_KEPT:
        return names
    chances = _chances(log.columns.only(names), log.top, log.second)
    kept = (np.argsort(np.argsort(chances, kind="stable")) < _ALWAYS_KEPT) | (chances < 1e-4)
    return [name for name, is_kept in zip(names, kept, strict=True) if is_kept]


def says_something(auctions: TrainingSet) -> bool:
    """Return whether any feature clearly moves prices."""
    untimed = auctions.features.only(name for name, column in auctions.features.columns.items() if not is_times(column))
    has_clock = any(feature.is_clock for feature in usable_features(auctions))
    return has_clock or bool((_chances(untimed, auctions.top, auctions.second) < 1e-3).any())


def _chances(table: Table, top: Floats, second: Floats) -> Floats:
    """Return, for each column, how likely it is that a useless one would part prices as well."""
    rows = slice(None, None, 1 + len(top) // 50_000)
    unit = float(np.mean(top[rows])) or 1.0
    prices = [bids[rows] / (bids[rows] + unit) for bids in (top, second)]

    def chance(column: Column) -> float:
        if isinstance(column, Categories):
            groups: np.ndarray = column.codes + 1
        elif is_times(column):
            return 0.0
        else:
            values = np.nan_to_num(np.asarray(column, np.float64), nan=-np.inf)
            groups = np.searchsorted(np.quantile(values, np.linspace(0.1, 0.9, 9), method="nearest"), values)
        return min(chance_of_spread(price, groups) for price in prices)

    return np.array([chance(column[rows]) for column in table.columns.values()])
