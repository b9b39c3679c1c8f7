"""Which features a table offers a learner."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, is_times
from floorwise.core.dates import DAY
from floorwise.policy.features import Feature


def usable_features(auctions: TrainingSet) -> list[Feature]:
    """Return a feature for each column that varies; for a column of times, its hour and weekday."""
    informative = []
    for name, column in auctions.features.columns.items():
        if isinstance(column, Categories):
            if column.codes.min() != column.codes.max():
                informative.append(Feature(column=name, kind="category"))
        elif is_times(column):
            informative += _clock_features(name, auctions)
        else:
            values = auctions.features.numbers(name)
            known = ~np.isnan(values)
            if known.any() and (not known.all() or values.min() < values.max()):
                informative.append(Feature(column=name, kind="number"))
    return informative


def _clock_features(name: str, auctions: TrainingSet) -> list[Feature]:
    """Keep the hour and the weekday if the log has gone round them twice and the bids move with them.

    A model that uses them needs a time for every row that it prices, so they must earn their place.
    """
    times = auctions.features.times(name)
    timestamps = times[~np.isnat(times)].view(np.int64)
    span = np.ptp(timestamps) if len(timestamps) else 0
    kept = []
    for feature, needed in ((Feature(column=name, kind="hour"), 1.9), (Feature(column=name, kind="weekday"), 13)):
        if span >= needed * DAY:
            groups = np.nan_to_num(feature.numbers(auctions.features), nan=24).astype(np.int64)
            unit = auctions.price_unit()
            if any(chance_of_spread(bids / (bids + unit), groups) < 1e-3 for bids in (auctions.top, auctions.second)):
                kept.append(feature)
    return kept


def chance_of_spread(values: Floats, groups: np.ndarray) -> float:
    """Return the chance that the groups' means would differ this much if the groups meant nothing."""
    counts = np.bincount(groups)
    sums = np.bincount(groups, values - values.mean())
    seen = counts > 0
    if seen.sum() < 2 or not values.var():
        return 1.0
    return float(chdtrc(seen.sum() - 1, (sums[seen] ** 2 / counts[seen]).sum() / values.var()))
