"""Choosing the prices at which the forest keeps its curves."""

from __future__ import annotations

import numpy as np

from floorwise.auction.fixed_prices import fixed_prices
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.learn.scaling import SHADE, steady_scale
from floorwise.policy.forest.prices import ANCHOR, LEVEL, PriceList, bases_of

# Multiples of the level.
_MULTIPLES = 44  # a parabola through three of them then finds a smooth peak within about 1%
_BY_RANK = 0.55  # how far they are spaced by the bids' ranks, which shows cliffs, and not evenly, which shows tails
_MOST_BIDS = 200_000  # which are plenty for their quantiles
_QUANTILES = 400  # between which the multiples are interpolated
_LOWEST_RANK = 0.002
_BIDS_ABOVE = 5  # that lie above the highest multiple, as long as their share is within the next two bounds
_LEAST_SHARE_ABOVE = 0.003
_MOST_SHARE_ABOVE = 0.3

# Multiples of an anchor, which is a column such as an appraisal.
_MOST_AUCTIONS = 30_000  # on which each numeric column is tried as a floor
_LEAST_KNOWN_SHARE = 0.5  # of the auctions, in which the column must be positive
_LEAST_GAIN = 0.85  # of the level's. The level has seen the bids, so a column that comes this near may be better
_AROUND_THE_BEST = np.array([0.8, 0.93, 1, 1.1, 1.25, 1.5])  # the level's multiples cover the rest
_MOST_BUNCHES = 4  # multiples at which many bids lie, such as exactly the appraisal
_BUNCH_DECIMALS = 6
_BUNCH_SHADE = 1 - 1e-5  # keeps a floor under the bids that were rounded up to its multiple


def choose_prices(
    auctions: TrainingSet, off_peak_top: Floats, level: Floats, fixed: Floats, numeric_columns: list[str]
) -> PriceList:
    """Return multiples of the level, the ``fixed`` prices, and multiples of any numeric column that makes a good floor.

    ``off_peak_top`` is each auction's highest bid that lies in no price peak.
    """
    ratios = (off_peak_top / level)[off_peak_top > 0]
    ratios = ratios[:: 1 + len(auctions) // _MOST_BIDS]
    multiples_by_base = [np.append(0.0, _level_multiples(ratios)), fixed * SHADE]

    anchor, anchor_unit = _find_anchor(auctions, numeric_columns, level)
    if anchor is not None:
        bases = bases_of(level, auctions.features.numbers(anchor) / anchor_unit)
        multiples_by_base.append(_anchor_multiples(auctions, bases))

    counts = [len(multiples) for multiples in multiples_by_base]
    return PriceList(
        base_of=np.repeat(np.arange(len(counts), dtype=np.int32), counts),
        multiples=np.concatenate(multiples_by_base),
        anchor=anchor,
        anchor_unit=anchor_unit,
    )


def _level_multiples(ratios: Floats) -> Floats:
    """Spread the multiples from just under the lowest of these bids over the level, to where only a few lie above."""
    if not len(ratios):
        return np.ones(1)
    share_above = max(_LEAST_SHARE_ABOVE, min(_BIDS_ABOVE / len(ratios), _MOST_SHARE_ABOVE))
    ranks = np.linspace(_LOWEST_RANK, 1 - share_above, _QUANTILES)
    logs = np.quantile(np.log(ratios), ranks)

    # Start a tenth of the range under the lowest, and 1% more in case all bids are equal.
    logs = np.append(logs[0] - 0.1 * np.ptp(logs) - 0.01, logs)
    ranks = np.append(0, ranks)

    position = _BY_RANK * ranks + (1 - _BY_RANK) * (logs - logs[0]) / np.ptp(logs)
    chosen = np.interp(np.linspace(0, position[-1], _MULTIPLES), position, logs)
    return np.unique(np.exp(chosen) * SHADE)


def _find_anchor(auctions: TrainingSet, columns: list[str], level: Floats) -> tuple[str | None, float]:
    """Return the column, if any, that makes nearly as good a floor as the level does; and its unit."""
    rows = slice(None, None, 1 + len(auctions) // _MOST_AUCTIONS)
    sample = auctions.take(rows)
    level = level[rows]
    weight = sample.weight / level

    def gain_from(shape: Floats) -> float:
        floors = steady_scale(shape, sample.curves, weight) * shape
        return float(weight @ (sample.curves.earned(floors) - sample.curves.earned(0.0)))

    best_gain = _LEAST_GAIN * gain_from(level)
    anchor = None
    anchor_unit = 1.0
    for column in columns:
        values = sample.features.numbers(column)
        known = values > 0
        if known.mean() <= _LEAST_KNOWN_SHARE:
            continue
        ratios = values[known] / level[known]
        follows_the_level = np.log(ratios).std() < np.log(level[known]).std()
        if not follows_the_level:
            continue

        gain = gain_from(np.where(known, values / float(np.median(ratios)), level))
        if gain > best_gain:
            best_gain = gain
            anchor = column
            anchor_unit = float(np.median(values[known]) / np.median(level[known]))
    return anchor, anchor_unit


def _anchor_multiples(auctions: TrainingSet, bases: Floats) -> Floats:
    """Return the anchor's best multiple, exactly; a few above and below it; and any at which bids bunch."""
    best = steady_scale(bases[:, ANCHOR], auctions.curves, auctions.weight / bases[:, LEVEL])
    ratios = (auctions.top / bases[:, ANCHOR]).round(_BUNCH_DECIMALS)
    bunched, _ = fixed_prices(ratios, _MOST_BUNCHES)
    return np.unique(np.append(best * _AROUND_THE_BEST, bunched * _BUNCH_SHADE))
