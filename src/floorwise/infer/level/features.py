"""Which features a table offers a learner."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.core.columns import DAY, Categories, is_times
from floorwise.policies.features import Feature


def usable_features(auctions: TrainingSet) -> list[Feature]:
    """Return a feature for each column that varies; for a column of times, its hour and weekday."""
    found = []
    for name, column in auctions.features.columns.items():
        if isinstance(column, Categories):
            if column.codes.min() != column.codes.max():
                found.append(Feature(column=name, kind="category"))
        elif is_times(column):
            found += _clock_features(name, auctions)
        else:
            values = auctions.features.numbers(name)
            known = ~np.isnan(values)
            if known.any() and (not known.all() or values.min() < values.max()):
                found.append(Feature(column=name, kind="number"))
    return found


def _clock_features(name: str, auctions: TrainingSet) -> list[Feature]:
    """Keep the hour and the weekday if the log has gone round them twice and the bids move with them.

    A model that uses them needs a time for every row that it prices, so they must earn their place.
    """
    times = auctions.features.times(name)
    ticks = times[~np.isnat(times)].view(np.int64)
    span = np.ptp(ticks) if len(ticks) else 0
    kept = []
    for feature, needed in ((Feature(column=name, kind="hour"), 1.9), (Feature(column=name, kind="weekday"), 13)):
        if span >= needed * DAY:
            groups = np.nan_to_num(feature.numbers(auctions.features), nan=24).astype(np.int64)
            unit = auctions.price_unit()
            if any(_differs(bids / (bids + unit), groups) for bids in (auctions.top, auctions.second)):
                kept.append(feature)
    return kept


def _differs(values: Floats, groups: np.typing.NDArray[np.int64]) -> bool:
    """Test at the 0.1% level whether the groups' means differ."""
    counts, sums = np.bincount(groups), np.bincount(groups, values - values.mean())
    seen = counts > 0
    between = (sums[seen] ** 2 / counts[seen]).sum()
    return bool(seen.sum() > 1 and between > chdtri(seen.sum() - 1, 1e-3) * values.var() > 0)
