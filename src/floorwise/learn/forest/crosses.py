"""Interactions: pairs of features that say more together than their sum does.

Each pair is judged by a score test. The slopes of the log-likelihood are summed in each cell of the pair's table, and
the sums are compared with what chance would give, as a chi-squared statistic.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np

from floorwise.bidders.level.additive import Part, Term, totals_by_code
from floorwise.bidders.level.inputs import Input
from floorwise.core.arrays import Bytes, Codes, Floats, Singles
from floorwise.policy.forest.demand import COARSE_BINS, PAIR_CELLS

_MOST_INPUTS = 16  # which make 120 pairs to try
_MOST_ROWS = 100_000  # a pair that does not show in these is too weak to move a floor
_NUMBER_BINS = 8  # a number's effect is smooth, so a few bins hold it
_FIRST_VARIANCE = 0.01  # of a pair's effects, until it is learned

_CHANCE_Z = 2.0  # standard deviations of a logit's chi-squared that are put down to luck, since many pairs are tried
_LEAST_EXCESS = 1  # standard deviations beyond that, over all logits
# Each cell's variance is raised by that of a few auctions with very large slopes, so an outlier counts for little.
_DAMPING_AUCTIONS = 3
_DAMPING_QUANTILE = 0.995
_TINY = 1e-30  # keeps an empty cell from giving 0 / 0


def coarse_bins(feature: Input) -> Bytes:
    """Return each slot's coarse bin: a category's commonest levels and the rest, or eighths of a number."""
    bins = feature.bin_of.astype(np.int64)
    if feature.is_category:
        return np.minimum(bins, COARSE_BINS - 1).astype(np.uint8)
    return (_NUMBER_BINS * bins // (bins.max() + 1)).astype(np.uint8)


def cross_term(inputs: list[Input], pair: tuple[int, int], correlation: float) -> Term:
    """Return the additive model's term with a code for each pair of coarse bins."""
    first, second = pair
    cells = _bins_of_rows(inputs[first]) * COARSE_BINS + _bins_of_rows(inputs[second])
    return Term(cells, PAIR_CELLS, [Part(scale=_FIRST_VARIANCE, correlation=correlation)])


def informative_pairs(inputs: list[Input], importance: Floats, slope: Singles, most: int) -> list[tuple[int, int]]:
    """Return the pairs in whose cells the slopes clearly add up to more than chance, best first.

    Of many inputs, only those of the greatest ``importance`` are tried.
    """
    rows = slice(None, None, 1 + len(slope) // _MOST_ROWS)
    tried = sorted(np.argsort(-importance, kind="stable")[:_MOST_INPUTS].tolist())
    bins = {index: _bins_of_rows(inputs[index], rows) for index in tried}
    slope = np.ascontiguousarray(slope[rows])
    squared_slope = slope**2
    damping = _DAMPING_AUCTIONS * np.quantile(squared_slope, _DAMPING_QUANTILE, axis=0)

    excess = {}
    for first, second in combinations(tried, 2):
        cells = bins[first] * COARSE_BINS + bins[second]
        score, variance = totals_by_code(cells, PAIR_CELLS, slope, squared_slope)
        z = _interaction_z(score, variance, damping)
        excess[first, second] = float(np.maximum(z - _CHANCE_Z, 0).sum())

    best_first = sorted(excess, key=lambda pair: excess[pair], reverse=True)
    return [pair for pair in best_first[:most] if excess[pair] > _LEAST_EXCESS]


def _bins_of_rows(feature: Input, rows: slice = slice(None)) -> Codes:
    return coarse_bins(feature)[feature.slots[rows]].astype(np.int32)


def _interaction_z(score: Floats, variance: Floats, damping: Singles) -> Floats:
    """Return each logit's chi-squared over a pair's cells, in standard deviations above what chance gives."""
    score = score.reshape(COARSE_BINS, COARSE_BINS, -1)
    variance = variance.reshape(COARSE_BINS, COARSE_BINS, -1)
    for axis in (0, 1):  # what one feature explains alone is no interaction
        score = score - variance * score.sum(axis, keepdims=True) / (variance.sum(axis, keepdims=True) + _TINY)

    damped = variance + damping + _TINY
    above_chance = ((score**2 - variance) / damped).sum(axis=(0, 1))
    standard_deviation = np.sqrt(2 * ((variance / damped) ** 2).sum(axis=(0, 1)) + 1e-9)
    z: Floats = above_chance / standard_deviation
    return z
