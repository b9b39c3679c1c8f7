"""Keeping a fit on a very wide log to the columns that say something about prices."""

from __future__ import annotations

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.features import anova_p_value, usable_features
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, Column, Table, is_times
from floorwise.read.log import AuctionLog

_ALWAYS_KEPT = 100  # features
_P_TO_KEEP = 1e-4  # under which a further feature is kept
_P_TO_USE_FEATURES = 1e-3  # which one feature at least must be under
_P_FOR_ALL_FEATURES = 1e-2  # shared among many features, one of which would else pass by luck (Bonferroni)
_MOST_ROWS = 50_000
_DECILES = np.linspace(0.1, 0.9, 9)


def informative_features(log: AuctionLog) -> list[str]:
    """Return the log's features. Of more than 100, keep the best 100, and any others that clearly move prices."""
    names = log.audit.features
    if len(names) <= _ALWAYS_KEPT:
        return names
    p_values = _p_values(log.columns.only(names), log.top, log.second)
    rank = np.argsort(np.argsort(p_values, kind="stable"))
    kept = (rank < _ALWAYS_KEPT) | (p_values < _P_TO_KEEP)
    return [name for name, is_kept in zip(names, kept, strict=True) if is_kept]


def any_feature_moves_prices(auctions: TrainingSet) -> bool:
    """Return whether any feature clearly moves prices. A usable hour or weekday is taken to."""
    if any(feature.is_clock for feature in usable_features(auctions)):
        return True
    untimed = [name for name, column in auctions.features.columns.items() if not is_times(column)]
    p_values = _p_values(auctions.features.only(untimed), auctions.top, auctions.second)
    threshold = min(_P_TO_USE_FEATURES, _P_FOR_ALL_FEATURES / max(len(p_values), 1))
    return bool((p_values < threshold).any())


def _p_values(table: Table, top: Floats, second: Floats) -> Floats:
    """Return, for each column, how likely it is that a useless one would part either bid as well. Times get 0."""
    rows = slice(None, None, 1 + len(top) // _MOST_ROWS)
    # Bids are squeezed into [0, 1), so that a few huge ones cannot decide the test.
    unit = float(np.mean(top[rows])) or 1.0
    squeezed = [bids[rows] / (bids[rows] + unit) for bids in (top, second)]

    def p_value(column: Column) -> float:
        if is_times(column):
            return 0.0
        groups = _groups_of(column)
        return min(anova_p_value(bids, groups) for bids in squeezed)

    return np.array([p_value(column[rows]) for column in table.columns.values()])


def _groups_of(column: Column) -> np.ndarray:
    """Return each row's category, or the tenth of the numbers that it is in. Missing values come first."""
    if isinstance(column, Categories):
        return column.codes + 1
    values = np.nan_to_num(np.asarray(column, np.float64), nan=-np.inf)
    return np.searchsorted(np.quantile(values, _DECILES, method="nearest"), values)
