"""The prices that a rule may take, and what each would earn in each group of auctions."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from floorwise.auction.curve_sums import Groups
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Ints, Singles
from floorwise.core.threads import chunks
from floorwise.learn.rules.request import TableRequest

_MOST_BIDS = 200_000  # from which a grid's prices are chosen
# A top bid is a fixed price if it has both this share of all top bids, and this count.
_FIXED_SHARE = 0.002
_FIXED_COUNT = 5

_MANY_GROUPS = 20_000  # from which sums are kept in single precision, to save memory
_SMOOTHED_AT_ONCE = 1 << 16  # groups, which bounds the size of a temporary copy
_FARTHEST_GAP = 30  # bandwidths. A price that is farther has no weight either way, but must not underflow to 0
_RIDGE = 1e-3  # added to the local variance, for a price with no near neighbour

_SMALL_GROUP = 3  # a group with no more bids says little of their spread
_DEFAULT_BANDWIDTH = 0.1  # where all groups are that small
_FEWEST_FOR_BANDWIDTH = 30  # auctions. Smoothing more would bias the large rules of a table with many thin ones
_MAD_TO_DEVIATION = 1.48  # for a normal distribution


@dataclass(frozen=True)
class PriceGrid:
    """The prices to try.

    Attributes
    ----------
    fixed : array
        Top bids that many auctions share. Those auctions' curves are not smoothed, so that they keep their cliff.
    bandwidth : float
        How far in logs the other auctions' curves are smoothed.
    """

    prices: Floats
    fixed: Floats
    bandwidth: float = 0.0

    @classmethod
    def of(cls, auctions: TrainingSet, request: TableRequest, size: int, extra: Iterable[float] = ()) -> PriceGrid:
        """Return about ``size`` prices over the top bids; and the fixed prices, some unsold values, and ``extra``."""
        top = auctions.top[:: 1 + len(auctions) // _MOST_BIDS]
        top = top[top > 0] if top.any() else np.ones(1)
        fixed = np.sort(commonest(top, most=size // 3, least_count=max(_FIXED_SHARE * len(top), _FIXED_COUNT)))
        unsold_quartiles = np.quantile(auctions.unsold, np.linspace(0, 1, 5))
        wanted = [*_round_prices(top, size), *fixed, *unsold_quartiles, *extra]
        return cls(request.menu.candidates(wanted, request.limits.lowest, request.limits.highest), fixed)

    def gains(self, auctions: TrainingSet, group: Ints, groups: int, bonus: float = 0.0) -> Singles:
        """Return each group's gain over no floor, at each price. ``bonus`` is a sale's worth beyond its price.

        Revenue with no floor is left out. It is the same at every price, and would drown the rest in single precision.
        """
        sums = self._empty_sums(groups)
        worth = auctions.unsold - bonus
        is_fixed = np.isin(auctions.top, self.fixed)

        auctions.curves.add_gains(sums, Groups(group, auctions.weight, ~is_fixed), self.prices, worth)
        if self.bandwidth:
            smoother = self._smoother().astype(sums.dtype)
            for rows in chunks(groups, _SMOOTHED_AT_ONCE):
                sums[rows] = sums[rows] @ smoother
        auctions.curves.add_gains(sums, Groups(group, auctions.weight, is_fixed), self.prices, worth)
        return sums.astype(np.float32, copy=False)

    def sales(self, auctions: TrainingSet, group: Ints, groups: int) -> Singles:
        """Return the weight that sells in each group, at each price."""
        sums = self._empty_sums(groups)
        auctions.curves.add_sales(sums, group, auctions.weight, self.prices)
        return sums.astype(np.float32, copy=False)

    def _empty_sums(self, groups: int) -> np.ndarray:
        return np.zeros((groups, len(self.prices)), np.float64 if groups < _MANY_GROUPS else np.float32)

    def _smoother(self) -> Floats:
        """Return weights for a local linear fit in log prices, which neither an uneven grid nor its ends can bias.

        Column k gives the smoothed value at price k.
        """
        logs = np.log(np.maximum(self.prices, 1e-300))  # the lowest price may be 0
        gap = np.clip((logs[:, None] - logs) / self.bandwidth, -_FARTHEST_GAP, _FARTHEST_GAP)

        # A price weighs by the stretch that it stands for, so that a crowd of prices does not outvote the others.
        spacing = np.gradient(logs) if len(logs) > 1 else np.ones(1)
        weights = np.exp(-(gap**2) / 2) * np.minimum(spacing, self.bandwidth)[:, None]
        weights /= weights.sum(axis=0)

        mean = (weights * gap).sum(axis=0)
        variance = (weights * (gap - mean) ** 2).sum(axis=0)
        return weights * (1 - (gap - mean) * mean / (variance + _RIDGE))


def choose_bandwidth(auctions: TrainingSet, group: Ints, auctions_per_rule: float) -> float:
    """Return how far in logs to smooth curves, by Silverman's rule: 0.9 * spread * n ** (-1/5).

    The spread is that of the log top bids within their groups, and n is the number of auctions that a rule wins.
    """
    has_bid = auctions.top > 0
    logs = np.log(auctions.top[has_bid])
    group = group[has_bid]
    sizes = np.bincount(group)
    is_in_large_group = sizes[group] > _SMALL_GROUP
    if not is_in_large_group.any():
        return _DEFAULT_BANDWIDTH

    means = np.bincount(group, logs) / np.maximum(sizes, 1)
    deviations = np.abs(logs - means[group])
    spread = _MAD_TO_DEVIATION * np.median(deviations[is_in_large_group])
    return float(0.9 * spread * max(auctions_per_rule, _FEWEST_FOR_BANDWIDTH) ** -0.2)


def auctions_per_row(auctions: TrainingSet) -> float:
    """Return how many auctions of the whole log each one in memory stands for."""
    return float((1 / auctions.whole.chance).mean()) if auctions.whole else 1.0


def commonest(values: Floats, most: int, least_count: float) -> Floats:
    """Return the commonest values that occur at least ``least_count`` times, commonest first."""
    distinct, counts = np.unique(values, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    return distinct[order[counts[order] >= least_count]]


def _round_prices(top: Floats, size: int) -> list[float]:
    """Return prices of three digits over nearly all top bids, halfway between even steps in logs and in ranks."""
    low, high = np.quantile(top, [0.002, 0.999])
    by_logs = np.linspace(math.log(low / 1.5), math.log(high), size)
    by_ranks = np.quantile(np.log(top), np.linspace(0.001, 0.995, size))
    return [float(f"{price:.3g}") for price in np.exp((by_logs + by_ranks) / 2)]
