"""Choosing the prices at which the forest keeps its curves."""

from __future__ import annotations

import numpy as np

from floorwise.auction.fixed_prices import fixed_prices
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.learn.scaling import SHADE, steady_scale
from floorwise.policy.forest.prices import ANCHOR, LEVEL, PriceList, bases_of

_MULTIPLES = 44  # of the level. A parabola through three of them then finds a smooth peak within about 1%
_BY_RANK = 0.55  # how far those are spaced by the bids' ranks, which shows cliffs, and not evenly, which shows tails
_FOR_MULTIPLES = 200_000  # bids, which are plenty for their quantiles
_FOR_ANCHOR = 30_000  # auctions, on which each numeric column is tried as a floor
_NEARLY = 0.85  # of the level's gain. The level has seen the bids, so a column that comes this near may be better
_AROUND_THE_BEST = np.array([0.8, 0.93, 1, 1.1, 1.25, 1.5])  # an anchor's multiples; the level's cover the rest
_BUNCHES = 4  # multiples of an anchor at which many bids lie, such as exactly the appraisal


def choose_prices(
    auctions: TrainingSet, loose_top: Floats, level: Floats, fixed: Floats, numbers: list[str]
) -> PriceList:
    """Return multiples of the level, the campaigns' ``fixed`` prices, and multiples of any of ``numbers`` that fits.

    ``loose_top`` is each auction's top bid that is no campaign's.
    """
    ratios = (loose_top / level)[loose_top > 0][:: 1 + len(auctions) // _FOR_MULTIPLES]
    lists = [np.append(0.0, _smooth_multiples(ratios)), fixed * SHADE]
    anchor, unit = _find_anchor(auctions, numbers, level)
    if anchor is not None:
        lists.append(_anchor_multiples(auctions, bases_of(level, auctions.features.numbers(anchor) / unit)))
    base_of = np.repeat(np.arange(len(lists), dtype=np.int32), [len(multiples) for multiples in lists])
    return PriceList(base_of=base_of, multiples=np.concatenate(lists), anchor=anchor, anchor_unit=unit)


def _find_anchor(auctions: TrainingSet, names: list[str], level: Floats) -> tuple[str | None, float]:
    """Return a column, such as an appraisal, that makes nearly as good a floor as the level does; and its unit."""
    rows = slice(None, None, 1 + len(auctions) // _FOR_ANCHOR)
    sample = auctions.take(rows)
    level = level[rows]
    weight = sample.weight / level

    def gain(shape: Floats) -> float:
        floors = steady_scale(shape, sample.curves, weight) * shape
        return float(weight @ (sample.curves.earned(floors) - sample.curves.earned(0.0)))

    best = _NEARLY * gain(level)
    chosen: tuple[str | None, float] = (None, 1.0)
    for name in names:
        values = sample.features.numbers(name)
        known = values > 0
        if known.mean() > 0.5 and np.log(values[known] / level[known]).std() < np.log(level[known]).std():
            unit = float(np.median(values[known] / level[known]))
            if (earned := gain(np.where(known, values / unit, level))) > best:
                best = earned
                chosen = (name, float(np.median(values[known]) / np.median(level[known])))
    return chosen


def _smooth_multiples(ratios: Floats) -> Floats:
    """Spread the multiples from just under the lowest bids to where only a few lie above."""
    if not len(ratios):
        return np.ones(1)
    ranks = np.linspace(0.002, 1 - max(0.003, min(5 / len(ratios), 0.3)), 400)
    logs = np.quantile(np.log(ratios), ranks)
    logs = np.append(logs[0] - 0.1 * np.ptp(logs) - 0.01, logs)
    position = _BY_RANK * np.append(0, ranks) + (1 - _BY_RANK) * (logs - logs[0]) / np.ptp(logs)
    return np.unique(np.exp(np.interp(np.linspace(0, position[-1], _MULTIPLES), position, logs)) * SHADE)


def _anchor_multiples(auctions: TrainingSet, bases: Floats) -> Floats:
    """Return the anchor's best multiple, exactly; any at which bids bunch; and a few above and below."""
    best = steady_scale(bases[:, ANCHOR], auctions.curves, auctions.weight / bases[:, LEVEL])
    bunched = fixed_prices((auctions.top / bases[:, ANCHOR]).round(6), _BUNCHES)[0] * (1 - 1e-5)
    return np.unique(np.append(best * _AROUND_THE_BEST, bunched))
