"""Which features a table offers a learner."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, is_times
from floorwise.core.dates import DAY
from floorwise.policy.features import Feature

#: The days that a log must span to have gone round the clock, or the week, nearly twice.
_DAYS_FOR_HOUR = 1.9
_DAYS_FOR_WEEKDAY = 13
_NO_TIME = 24  # a group that is neither an hour nor a weekday
_SIGNIFICANCE = 1e-3


def usable_features(auctions: TrainingSet) -> list[Feature]:
    """Return a feature for each column that varies; for a column of times, its hour and weekday."""
    return list(each_usable_feature(auctions))


def each_usable_feature(auctions: TrainingSet) -> Iterator[Feature]:
    """Yield the usable features, and look at no column before it is needed."""
    for name, column in auctions.features.columns.items():
        if isinstance(column, Categories):
            if column.codes.min() != column.codes.max():
                yield Feature(column=name, kind="category")
        elif is_times(column):
            yield from _clock_features(name, auctions)
        else:
            values = auctions.features.numbers(name)
            known = ~np.isnan(values)
            if known.any() and (not known.all() or values.min() < values.max()):
                yield Feature(column=name, kind="number")


def _clock_features(name: str, auctions: TrainingSet) -> list[Feature]:
    """Keep the hour and the weekday if the log has gone round them twice and the bids move with them.

    A model that uses them needs a time for every row that it prices, so they must earn their place.
    """
    times = auctions.features.times(name)
    timestamps = times[~np.isnat(times)].view(np.int64)
    span = np.ptp(timestamps) if len(timestamps) else 0

    candidates = []
    if span >= _DAYS_FOR_HOUR * DAY:
        candidates.append(Feature(column=name, kind="hour"))
    if span >= _DAYS_FOR_WEEKDAY * DAY:
        candidates.append(Feature(column=name, kind="weekday"))
    return [feature for feature in candidates if _moves_bids(feature, auctions)]


def _moves_bids(feature: Feature, auctions: TrainingSet) -> bool:
    """Test whether the top or the second bids differ between the values of an hour or a weekday."""
    groups = np.nan_to_num(feature.numbers(auctions.features), nan=_NO_TIME).astype(np.int64)
    unit = auctions.price_unit()
    for bids in (auctions.top, auctions.second):
        bounded = bids / (bids + unit)  # so that no outlier decides
        if anova_p_value(bounded, groups) < _SIGNIFICANCE:
            return True
    return False


def anova_p_value(values: Floats, groups: np.ndarray) -> float:
    """Return the p-value of a one-way analysis of variance between the groups, in its chi-squared form."""
    counts = np.bincount(groups)
    sums = np.bincount(groups, values - values.mean())
    seen = counts > 0
    if seen.sum() < 2 or not values.var():
        return 1.0
    between_groups = (sums[seen] ** 2 / counts[seen]).sum()
    return float(chdtrc(seen.sum() - 1, between_groups / values.var()))
