"""Pairs of features that say more together than their sum does."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from floorwise.bidders.level.additive import Part, Term, totals_by_code
from floorwise.bidders.level.inputs import Input
from floorwise.core.arrays import Bytes, Floats, Singles
from floorwise.policy.forest.demand import COARSE

_MOST_INPUTS = 16  # which make 120 pairs to try
_MOST_ROWS = 100_000  # a pair that does not show in these is too weak to move a floor
_NUMBER_BINS = 8  # a number's effect is smooth, so a few bins hold it
_CHANCE = 2.0  # standard deviations of a target's chi-squared that are put down to luck, since many pairs are tried


def coarse_of(feature: Input) -> Bytes:
    """Return each slot's coarse bin: a category's commonest levels and the rest, or eighths of a number."""
    bins = feature.bin_of.astype(np.int64)
    return (np.minimum(bins, COARSE - 1) if feature.is_category else _NUMBER_BINS * bins // (bins.max() + 1)).astype(
        np.uint8
    )


def cross_term(inputs: list[Input], pair: tuple[int, int], correlation: float) -> Term:
    """Return the term with a code for each pair of coarse bins."""
    first, second = (coarse_of(inputs[at])[inputs[at].slots].astype(np.int32) for at in pair)
    return Term(first * COARSE + second, COARSE**2, [Part(scale=0.01, correlation=correlation)])


def informative_pairs(inputs: list[Input], strength: Floats, slope: Singles, most: int) -> list[tuple[int, int]]:
    """Return the pairs in whose cells the residuals clearly add up to more than chance, best first.

    Of many inputs, only those of the greatest ``strength`` are tried.
    """
    rows = slice(None, None, 1 + len(slope) // _MOST_ROWS)
    tried = sorted(np.argsort(-strength, kind="stable")[:_MOST_INPUTS].tolist())
    slope = np.ascontiguousarray(slope[rows])
    bins = {at: coarse_of(inputs[at])[inputs[at].slots[rows]].astype(np.int32) for at in tried}
    noise = slope**2
    largest = 3 * np.quantile(noise, 0.995, axis=0)  # so that a cell with one freak auction counts for little

    def excess(pair: tuple[int, int]) -> float:
        score, spread = totals_by_code(bins[pair[0]] * COARSE + bins[pair[1]], COARSE**2, slope, noise)
        score, spread = (array.reshape(COARSE, COARSE, -1) for array in (score, spread))
        for axis in (0, 1):  # what one feature explains alone is no cross
            score = score - spread * score.sum(axis, keepdims=True) / (spread.sum(axis, keepdims=True) + 1e-30)
        damped = spread + largest + 1e-30
        # Each target's chi-squared, in its own standard deviations above what chance gives.
        surprise = ((score**2 - spread) / damped).sum(axis=(0, 1)) / np.sqrt(
            2 * ((spread / damped) ** 2).sum(axis=(0, 1)) + 1e-9
        )
        return float(np.maximum(surprise - _CHANCE, 0).sum())

    excesses = {pair: excess(pair) for pair in combinations(tried, 2)}
    return [pair for pair in sorted(excesses, key=excesses.__getitem__, reverse=True)[:most] if excesses[pair] > 1]
